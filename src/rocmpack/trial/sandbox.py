"""The sandbox: some packages, the host's /usr without its ROCm, and no network."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from rocmpack.data import load
from rocmpack.messages import RocmpackError
from rocmpack.system.ldconfig import CACHE_FILE
from rocmpack.tree.patterns import matches_any

WORK = "/run/work"  # the only place that a command can write to, besides its own /tmp
PROBES = "/run/probes"
_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_ENVIRONMENT = {"PATH": _PATH, "HOME": WORK, "TMPDIR": WORK, "LC_ALL": "C.UTF-8"}
_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session")
_HOST_ROOTS = ("bin", "sbin", "lib", "lib64")  # links into /usr on today's distros
_HOST_SETTINGS = ("alternatives", "os-release", "passwd", "group")
_LONGEST_OUTPUT = 1 << 20
# What a login does. The limits keep out core files, and output without end.
_LOGIN = """ulimit -c 0; ulimit -f 8388608
for script in /etc/profile.d/*.sh; do [ -r "$script" ] && . "$script"; done
"""


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    host_names: tuple[str, ...]
    host_directories: tuple[str, ...]
    internal_cmake_packages: tuple[str, ...]
    default_gpu: str


class Outcome(Struct, frozen=True):
    status: int | None  # None if it was stopped at the time limit
    output: str

    @property
    def signal_name(self) -> str:
        """The shell reports a signal as 128 and its number."""
        number = (self.status or 0) - 128
        return signal.strsignal(number) or "" if 0 < number < signal.NSIG else ""


@cache
def settings() -> Settings:
    return load("trial", Settings)


def lacking(tools: Sequence[str]) -> list[str]:
    """Those that a sandbox would not find. The user's own PATH has no say."""
    return [tool for tool in tools if not shutil.which(tool, path=_PATH)]


class Sandboxes:
    """Runs scripts side by side, each in a sandbox of its own."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._program = _bubblewrap()
        self._host = [*_host_view(), *_without_host_rocm()]
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_stopped = False
        self._lock = threading.Lock()
        tried = self.run("true", [], seconds=60)
        if tried.status != 0:
            cause = tried.output.strip().partition("\n")[0]
            raise RocmpackError(
                f"bubblewrap cannot make a sandbox here, so nothing is run\n{cause}",
                "allow unprivileged user namespaces; in a container, the runtime has to allow them",
            )

    def view_of(self, root: Path, variables: Mapping[str, str]) -> list[str]:
        """The options that show a tree as if it were installed, with a loader cache of its own."""
        view = list(_mounts_of(root))
        work = self.new_directory()
        listed = ["include /etc/ld.so.conf.d/*.conf", *_host_loader_directories()]
        (work / "ld.so.conf").write_text("\n".join(listed) + "\n")
        self.run(f"ldconfig -X -i -f {WORK}/ld.so.conf -C ld.so.cache", view, 60, work)
        view += ["--ro-bind-try", str(work / "ld.so.cache"), CACHE_FILE]
        for name, value in variables.items():
            whole = f"{value}:{_PATH}" if name == "PATH" else value
            view += ["--setenv", name, whole]
        return view

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def run(
        self, script: str, view: Sequence[str], seconds: float, work: Path | None = None
    ) -> Outcome:
        """Every process that the script starts ends with it, since they have a namespace."""
        command = [self._program, *_ISOLATION, "--cap-drop", "ALL", *self._host, *view]
        command += ["--bind", str(work or self.new_directory()), WORK, "--chdir", WORK]
        command += ["--ro-bind", str(Path(__file__).with_name("probes")), PROBES]
        command += ["/bin/sh", "-c", f"{_LOGIN}set -e\n{script}"]
        with tempfile.TemporaryFile(dir=self._scratch) as log:
            status = self._wait_for(command, log.fileno(), seconds)
            log.seek(0)
            return Outcome(status, log.read(_LONGEST_OUTPUT).decode(errors="replace"))

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for process in self._running:
                process.kill()

    def _wait_for(self, command: list[str], log: int, seconds: float) -> int | None:
        with self._lock:
            if self._is_stopped:
                return None
            process = subprocess.Popen(
                command, env=_ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            self._running.add(process)
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            process.kill()
            process.wait()
            with self._lock:
                self._running.remove(process)


def script_of(*commands: Sequence[str]) -> str:
    return " && ".join(map(shlex.join, commands))


def _bubblewrap() -> str:
    if program := shutil.which("bwrap"):
        return os.path.abspath(program)
    message = "bubblewrap is not installed, and AMD's code is never run outside a sandbox"
    raise RocmpackError(message, "install bubblewrap, which has the program bwrap")


def _host_view() -> list[str]:
    view = ["--ro-bind", "/usr", "/usr", "--dev", "/dev", "--proc", "/proc", "--dir", "/tmp"]
    if os.path.isdir("/usr/local"):
        view += ["--tmpfs", "/usr/local"]
    for name in _HOST_ROOTS:
        view += _mount(Path("/", name), f"/{name}")
    for name in _HOST_SETTINGS:
        view += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return view


def _without_host_rocm() -> Iterator[str]:
    """A directory becomes empty, and a file one that cannot be opened. Links then lead nowhere."""
    directories = {Path(name).resolve() for name in settings().host_directories}
    for directory in sorted(filter(Path.is_dir, directories)):
        for path in directory.iterdir():
            if not matches_any(path.name.removeprefix("lib"), settings().host_names):
                continue
            if path.is_symlink():
                continue
            if path.is_dir():
                yield from ("--tmpfs", str(path))
            else:
                yield from ("--ro-bind", os.devnull, str(path))


def _host_loader_directories() -> Iterator[str]:
    """Those of the distro's own libraries. An entry for /opt/rocm would stand in for a lost one."""
    for file in sorted(Path("/etc/ld.so.conf.d").glob("*.conf")):
        lines = file.read_text(errors="replace").split("\n") if file.is_file() else []
        yield from (line for line in lines if line.startswith(("/usr/lib", "/lib")))


def _mounts_of(root: Path) -> Iterator[str]:
    """What the packages have in /usr is not shown, since the host's is there."""
    for top in sorted(root.iterdir()):
        if top.is_symlink() or not top.is_dir() or top.name in (*_HOST_ROOTS, "dev", "proc"):
            continue
        places = [top / "local"] if top.name == "usr" else sorted(top.iterdir())
        for path in places:
            yield from _mount(path, f"/{path.relative_to(root)}")


def _mount(path: Path, place: str) -> list[str]:
    if path.is_symlink():
        return ["--symlink", os.readlink(path), place]
    return ["--ro-bind-try", str(path), place]
