"""A packaging repository with a mirror of its own, driven through the command line."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import debkit
import rpmkit
import tarkit
from debkit import Deb
from rpmkit import Rpm
from support.needing import need
from support.process import run_main
from tarkit import Tarball

URL = "https://repo.radeon.com/rocm/rhel9/{release}/main"
APT_URL = "https://repo.radeon.com/rocm/apt/{release}"
TARBALL_URL = "https://stable.repo.amd.com/rocm/core/tarball"
URLS = {"rpms": URL, "debs": APT_URL, "tarballs": TARBALL_URL}
TARBALL_NAME = "therock-dist-linux-{family}-{version}.tar.gz"
FORMATS = ("rpm", "deb", "tarball")
LICENCE = {"share/doc/part/LICENSE.md": "licence\n"}


def clean_environment():
    unwanted = ("ROCMPACK_", "ROCM_", "HSA_", "GIT_", "LD_LIBRARY_PATH", "NO_COLOR")
    unwanted += ("HIP_", "ROCR_", "CUDA_VISIBLE", "DEVICE_LIB_PATH", "CPATH")
    unwanted += ("VIRTUAL_ENV", "CONDA_PREFIX", "MODULEPATH")
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(unwanted) and not name.lower().endswith("_proxy")
    }


def of_release(release, name, files=None, kind=Rpm, **fields):
    """An rpm, or a `Deb`, with the version and prefix of another release than 6.1.0."""
    major, minor, patch = map(int, [*release.split("."), "0"][:3])
    version = f"1.0.0.{major}{minor:02}{patch:02}"
    prefix = f"/opt/rocm-{major}.{minor}.{patch}"
    return kind(name, files or {"share/a": "a"}, version=version, prefix=prefix, **fields)


class Project:
    name = "trial-bin"

    def __init__(self, base):
        self.base = base
        self.root = base / "repo"
        self.mirror = base / "mirror"
        self.cache = base / "cache"
        self.root.mkdir(parents=True)
        self.mirror.mkdir()
        self.env = clean_environment() | {
            "ROCMPACK_MIRROR": str(self.mirror),
            "ROCMPACK_CACHE": str(self.cache),
        }

    @property
    def out(self):
        return self.root / "out" / self.name

    @property
    def lock(self):
        return self.root / "recipes" / f"{self.name}.lock"

    @property
    def recipe_file(self):
        return self.root / "recipes" / f"{self.name}.toml"

    @property
    def pins(self):
        return tomllib.loads((self.lock / "pins.toml").read_text())

    @property
    def tarball_directory(self):
        return self.mirror / "rocm/core/tarball"

    def repository(self, release="6.1"):
        return self.mirror / f"rocm/rhel9/{release}/main"

    def apt_repository(self, release="6.1"):
        return self.mirror / f"rocm/apt/{release}"

    def publish(self, *rpms, release="6.1", **options):
        rpmkit.publish(self.repository(release), rpms, **options)

    def publish_debs(self, *debs, release="6.1", **options):
        debkit.publish(self.apt_repository(release), debs, **options)

    def publish_tarballs(self, *tarballs):
        tarkit.publish(self.tarball_directory, tarballs)

    def write_recipe(
        self,
        roots,
        tables="",
        top='maintainer = "M <m@example.invalid>"',
        source="unsigned = true",
        url=None,
        key="rpms",
    ):
        lines = [
            f'name = "{self.name}"',
            top,
            "[source]",
            f'url = "{url or URLS[key]}"',
            f"{key} = {json.dumps(roots)}",
            source,
            tables,
        ]
        self.recipe_file.parent.mkdir(exist_ok=True)
        self.recipe_file.write_text("\n".join(lines) + "\n")

    def command(self, *arguments):
        return [sys.executable, "-m", "rocmpack", *map(str, arguments)]

    def run(self, *arguments, status=0, env=None, cwd=None, **process_options):
        """In this process, unless there are options for a new one, such as `timeout`."""
        place = {"cwd": cwd or self.root, "env": self.env | (env or {})}
        if process_options:
            options = {"capture_output": True, "text": True, "timeout": 900} | process_options
            done = subprocess.run(self.command(*arguments), check=False, **place, **options)
        else:
            done = run_main(list(map(str, arguments)), **place)
        assert "Traceback" not in done.stderr, done.stderr
        if status is not None:
            assert done.returncode == status, (
                f"status {done.returncode}\n{done.stdout}{done.stderr}"
            )
        return done

    def refused(self, *arguments, **options):
        """Run a command that must stop with one error and its hint, and change nothing."""
        before = snapshot(self.root)
        done = self.run(*arguments, status=2, **options)
        labels = re.findall(r"^(?:error|hint)[^:\n]*", done.stderr, re.MULTILINE)
        assert labels == ["error", "hint"], done.stderr
        assert done.stdout == ""
        assert snapshot(self.root) == before
        return done.stderr

    def bump(self, *rpms, status=0, **recipe):
        """Publish these rpms, or one with these files, and pin them all."""
        rpms = [rpm if isinstance(rpm, Rpm) else Rpm("part", LICENCE | rpm) for rpm in rpms]
        self.publish(*rpms)
        self.write_recipe([rpm.name for rpm in rpms], **recipe)
        return self.run("bump", "6.1", status=status)

    def bump_debs(self, *debs, status=0, **recipe):
        debs = [deb if isinstance(deb, Deb) else Deb("part", LICENCE | deb) for deb in debs]
        self.publish_debs(*debs)
        self.write_recipe([deb.name for deb in debs], key="debs", **recipe)
        return self.run("bump", "6.1", status=status)

    def bump_tarball(self, tarball, status=0, **recipe):
        if not isinstance(tarball, Tarball):
            tarball = Tarball(LICENCE | tarball)
        self.publish_tarballs(tarball)
        name = tarball.filename.replace(tarball.version, "{version}")
        self.write_recipe([name], key="tarballs", **{"source": "", **recipe})
        return self.run("bump", tarball.version, status=status)

    def bump_as(self, archive_format, files, **options):
        """Pin these files, from an archive of one of the `FORMATS`."""
        ways = {"rpm": self.bump, "deb": self.bump_debs, "tarball": self.bump_tarball}
        return ways[archive_format](files, **options)

    def report(self, *arguments, **options):
        done = self.run(*arguments, "--format", "json", status=None, **options)
        assert done.returncode < 2, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == bool(report["errors"])
        return report["findings"]

    def findings(self, *arguments, **options):
        report = self.report(*arguments or ["lint"], **options)
        return {(finding["rule"], finding["subject"]) for finding in report}

    def staged(self, *options):
        """What `stage` writes, with paths from /opt/rocm or from the root."""
        target = self.base / f"stage{len(list(self.base.glob('stage*')))}"
        assert self.run("stage", target, *options, status=None).returncode < 2
        return {
            ("/" + path).removeprefix("/opt/rocm/"): content
            for path, content in snapshot(target).items()
        }

    def git(self, *arguments):
        need("git")
        command = ["git"]
        for setting in ("user.name=Test", "user.email=test@example.invalid", "safe.directory=*"):
            command += ["-c", setting]
        command += map(str, arguments)
        place = {"cwd": self.root, "env": self.env}
        return subprocess.run(command, check=True, capture_output=True, text=True, **place).stdout

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Update")


def snapshot(root, read=Path.read_bytes):
    """Each path with its bytes, "-> TARGET" for a link, or None for a directory."""
    found = {}
    for here, directories, files in os.walk(root):
        for name in (*directories, *files):
            path = Path(here, name)
            found[str(path.relative_to(root))] = _content_of(path, read)
    return found


def _content_of(path, read):
    if path.is_symlink():
        return f"-> {os.readlink(path)}"
    return None if path.is_dir() else read(path)
