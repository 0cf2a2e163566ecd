"""What a CMake package's file names. Nothing is run: plain variables and tests are followed."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from rocmpack.tree.entry import UNSURE, Mentions
from rocmpack.tree.paths import PREFIX, basename, parent

HERE = "\1"  # stands for the file's directory, so that what it names is known in any prefix
UNKNOWN = "\2"
ABSOLUTE_PATH = re.compile(
    r"(?:(?<=-[IL])|(?<![^\s;:,=\"]))/[\w.+-]++/[\w./+-]++(?![^\s;:,>\"])", re.ASCII
)

_TOKEN = re.compile(
    r"""
      \#\[(?P<level>=*)\[ .*? (?:\](?P=level)\]|\Z)  # a comment of several lines
    | \#[^\n]*
    | "(?P<quoted>(?:[^"\\]|\\.)*+)"?
    | (?P<bare>[()]|[^\s()"\#]+)
    """,
    re.VERBOSE | re.DOTALL,
)
_VARIABLE = re.compile(r"\$(?:ENV)?\{([^${}]*)\}")
_LISTED_PATH = re.compile(rf"(?<![^;:])[{HERE}/][^;>]*")  # alone, in a list, or in $<IF:...>
_BELOW_PREFIX = re.compile(r".*(/(?:lib|lib64|share|share/[^/]+)/cmake(?:/.*)?)")
_CONSTANTS = {
    **dict.fromkeys(("ON", "TRUE", "1", "UNIX"), True),
    **dict.fromkeys(("OFF", "FALSE", "0", "WIN32", "MSVC", "APPLE"), False),
}
_BLOCKS = ("if", "foreach", "while", "macro", "function")
_ENDS = tuple(f"end{block}" for block in _BLOCKS)
_NAMING_FILES = ("set_target_properties", "set_property", "set_and_check", "include")
_DEEPEST = 64
_LONGEST_VALUE = 4096

_Truth = bool | None  # None if it depends on the project that asks


def read_cmake(path: str, text: str) -> Mentions:
    script = _Script(path)
    for command, arguments in _commands(text):
        script.follow(command, arguments)
    return Mentions.of(imports=script.imports, finds=script.finds, paths=script.paths)


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """With each `${name}` filled in. Values that would make it longer than any path are not."""
    room = _LONGEST_VALUE // (text.count("$") + 1)

    def value_of(variable: re.Match[str]) -> str:
        value = variables.get(variable[1], UNKNOWN)
        return value if len(value) <= room else UNKNOWN

    return _VARIABLE.sub(value_of, text)


def from_here(path: str) -> str:
    """Relative to the file that names it, unless it is absolute."""
    return posixpath.normpath(path.replace(HERE, "."))


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
    words: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        word = token["bare"] or token["quoted"]
        if token["bare"] in ("(", ")"):
            depth += 1 if word == "(" else -1
        elif word is not None:
            words.append(word)
        if token["bare"] == ")" and depth == 0 and words:
            yield words[0].lower(), words[1:]
            words = []


class _Script:
    def __init__(self, path: str) -> None:
        self.imports: set[str] = set()
        self.finds: set[str] = set()
        self.paths: set[str] = set()
        self._branches: list[_Truth] = []  # whether each open block is entered
        self._earlier: list[set[_Truth]] = []  # the same for its branches before this one
        self._variables = {
            "CMAKE_CURRENT_LIST_DIR": HERE,
            "CMAKE_CURRENT_LIST_FILE": f"{HERE}/{basename(path)}",
        }
        if below := _BELOW_PREFIX.fullmatch(parent(path)):
            prefix = HERE + "/.." * below[1].count("/")  # as the file that includes it has it
            self._variables["_IMPORT_PREFIX"] = prefix
            self._variables["PACKAGE_PREFIX_DIR"] = prefix

    def follow(self, command: str, written: list[str]) -> None:
        paths = ABSOLUTE_PATH.findall(" ".join(written))
        # A prefix of its own must be written in every branch.
        self.paths.update(path for path in paths if path.startswith(PREFIX))
        if command in _BLOCKS:
            self._branches.append(self._is_entered(command, written))
            self._earlier.append(set())
        elif command in ("else", "elseif") and self._branches:
            self._earlier[-1].add(self._branches[-1])
            self._branches[-1] = _other_branch(command, self._earlier[-1])
        elif command in _ENDS and self._branches:
            self._branches.pop()
            self._earlier.pop()
        elif written and len(self._branches) < _DEEPEST and False not in self._branches:
            arguments = [expanded(argument, self._variables) for argument in written]
            self._assign(command, arguments)
            self._note(command, arguments)
            if command != "message":
                self.paths.update(paths)

    def _is_entered(self, command: str, condition: list[str]) -> _Truth:
        """What is only used if it exists is as good as not used."""
        match command, condition:
            case ("macro" | "function", _) | ("if", ["EXISTS", _]):
                return False
            case "if", ["NOT", name]:
                truth = self._is_entered(command, [name])
                return None if truth is None else not truth
            case "if", [name]:
                value = self._variables.get(name) or expanded(name, self._variables)
                return _CONSTANTS.get(value.upper())
        return None

    def _assign(self, command: str, arguments: list[str]) -> None:
        match command, arguments:
            case "set" | "set_and_check", [name, value]:
                self._set(name, value)
            case "get_filename_component", [name, path, "PATH" | "DIRECTORY"]:
                self._set(name, f"{path}/..")
            case "get_filename_component", [name, path, "ABSOLUTE" | "REALPATH"]:
                self._set(name, path)

    def _set(self, name: str, value: str) -> None:
        """A branch that may not be taken leaves a known path alone, and settles no test."""
        if None not in self._branches:
            self._variables[name] = value
        elif HERE not in self._variables.get(name, ""):
            self._variables[name] = value if HERE in value else UNKNOWN

    def _note(self, command: str, arguments: list[str]) -> None:
        mark = UNSURE if None in self._branches else ""
        if command == "find_dependency" or (command == "find_package" and "REQUIRED" in arguments):
            if UNKNOWN not in arguments[0]:
                self.finds.add(f"{mark}cmake({arguments[0]})")
        elif _names_files(command, arguments):
            for path in _LISTED_PATH.findall(";".join(arguments)):
                self._note_import(path, mark)

    def _note_import(self, path: str, mark: str) -> None:
        if UNKNOWN in path or "$" in path:
            return
        if "*" in path:  # an export of headers alone has no such file
            mark = UNSURE
        self.imports.add(mark + from_here(path))


def _other_branch(command: str, earlier: set[_Truth]) -> _Truth:
    if True in earlier:
        return False
    return True if command == "else" and earlier == {False} else None


def _names_files(command: str, arguments: list[str]) -> bool:
    """Whether CMake stops, or the build does, if a path among these does not exist."""
    if command == "list":
        return "import_check_files_for" in "".join(arguments[:2]).lower()
    if command == "file":  # how an export finds the locations of its targets
        return arguments[0] == "GLOB" and arguments[-1].endswith("-*.cmake")
    return command in _NAMING_FILES and "OPTIONAL" not in arguments
