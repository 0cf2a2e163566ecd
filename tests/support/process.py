"""Calling `main` as a shell would run it, without the cost of starting Python."""

import io
import itertools
import os
import signal
import subprocess
import sys
import threading
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

from rocmpack.cli import main


def run_main(arguments, cwd, env):
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8", "surrogateescape", write_through=True)
    stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True)
    earlier_threads = set(threading.enumerate())
    with (
        chdir(cwd),
        mock.patch.dict(os.environ, {key: str(value) for key, value in env.items()}, clear=True),
        mock.patch.object(sys, "argv", ["rocmpack", *arguments]),
        mock.patch.object(os, "_exit", sys.exit),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as leaving:
            status = leaving.code or 0
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        # A process takes its threads with it.
        for thread in set(threading.enumerate()) - earlier_threads:
            if not thread.daemon:
                thread.join()
    printed = [stream.buffer.getvalue().decode(errors="replace") for stream in (stdout, stderr)]
    return subprocess.CompletedProcess(arguments, status, *printed)


def run_killed(moment, arguments, cwd, env):
    """Run `main` in a child that dies by SIGKILL just before its Nth change to the file system.

    Returns whether there was such a change.
    """
    changes = itertools.count(1)

    def watch(event, details):
        if _is_change(event, details) and next(changes) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    child = os.fork()
    if child == 0:
        try:
            sys.dont_write_bytecode = True
            sys.addaudithook(watch)
            run_main(arguments, cwd, env)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def _is_change(event, details):
    if event == "open":
        return details[1] in ("x", "w")
    if event == "os.remove":
        return os.path.lexists(details[0])
    if event == "os.mkdir":
        return not os.path.lexists(details[0])
    return event in ("os.rename", "os.link", "os.symlink")
