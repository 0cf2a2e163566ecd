"""What a test needs from the machine. Without it the test skips, or in CI fails."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        unavailable(f"needs {', '.join(missing)}")


def need_root():
    if os.geteuid():
        unavailable("needs root, to install packages into a directory")


def need_sandbox():
    need("bwrap", "gcc", "/usr/bin/python3")
    if subprocess.run(["bwrap", "--unshare-all", "--bind", "/", "/", "true"]).returncode:
        unavailable("needs user namespaces")


def shared(path):
    if not (SHARED / path).exists():
        unavailable(f"needs ../shared/{path}")
    return SHARED / path
