"""What a Python module or a launcher does with ROCm, as far as its text shows. Nothing is run."""

import re

from msgspec import Struct

from rocmpack.system.rocm import is_rocm_name

MAX_SCRIPT_BYTES = 8 << 20
_FOREIGN_CALLS = (b"ctypes", b"cffi", b"open_library")
_PRELOADING = (b"initialize_process(", b"preload_libraries(")
_FILE_NAME = re.compile(r"""["'/](lib[\w+-]{1,60}\.so(?:\.\d{1,6}){0,4})["']""")
_SHORT_NAME = re.compile(r"""(?:find_library|get_library_path)\(b?["']([\w-]{1,60})["']""")
_WORD = re.compile(r"""["']([\w-]{1,60})["']""")
# What stands at the left margin is done on import, and no `try` catches it.
_OPENING = re.compile(r"^(?! )[\w. =]{0,80}(?:CDLL|LoadLibrary|dlopen)\(.{0,400}", re.MULTILINE)
_BINDING = re.compile(
    r"^\w{1,200} = _?lib\w{0,40}(?:\[[^\]\n]{1,80}\])?\.(\w{1,200})\s*?$", re.MULTILINE
)


class Script(Struct, frozen=True):
    path: str
    opens: tuple[str, ...] = ()  # ROCm's libraries, on import
    may_open: tuple[str, ...] = ()
    binds: frozenset[str] = frozenset()  # functions of those, on import
    preloads: frozenset[str] | None = None  # words, among which are `rocm_sdk`'s for libraries
    sets_library_path: bool = False


def read_script(path: str, data: bytes) -> Script | None:
    """None for one that has no bearing on ROCm."""
    is_foreign = any(call in data for call in _FOREIGN_CALLS)
    is_preloading = b"rocm_sdk" in data and any(call in data for call in _PRELOADING)
    is_launcher = b"LD_LIBRARY_PATH=" in data or b'"LD_LIBRARY_PATH"]' in data
    if not (is_foreign or is_preloading or is_launcher):
        return None
    text = data.decode(errors="replace")
    named = _libraries_in(text) if is_foreign else ()
    binds = frozenset(_BINDING.findall(text) if named else ())
    is_certain = binds and len(named) == 1
    opens = named if is_certain else _libraries_in("\n".join(_OPENING.findall(text)))
    return Script(
        path=path,
        opens=opens,
        may_open=tuple(name for name in named if name not in opens),
        binds=binds,
        preloads=frozenset(_WORD.findall(text)) if is_preloading else None,
        sets_library_path=is_launcher,
    )


def _libraries_in(text: str) -> tuple[str, ...]:
    names = _FILE_NAME.findall(text)
    names += (f"lib{stem}.so" for stem in _SHORT_NAME.findall(text))
    return tuple(sorted(set(filter(is_rocm_name, names))))
