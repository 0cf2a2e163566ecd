"""The program: its commands, and the one place that chooses the exit status.

A command's module is imported when it is called, so that `why` does not pay for the network's code.
"""

import atexit
import gc
import importlib
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import click

from rocmpack.cli import console, options, streams
from rocmpack.messages import RocmpackError
from rocmpack.repo.journal import transaction

# Each command, with the module of `cli` that has it and its line in the help.
_COMMANDS = {
    "bump": ("pinning", "Pin a release, and write its PKGBUILD and spec."),
    "cache": ("archives", "Show the cache's size, or prune it."),
    "demo": ("pinning", "Run bump on a small sample release."),
    "diff": ("publishing", "Summarise what changed since a commit or a clone."),
    "doctor": ("machine", "Explain why an installed ROCm does not work."),
    "explain": ("checking", "Say what a rule means, or list all rules."),
    "export": ("publishing", "Write the files to publish into a clone."),
    "extract": ("staging", "Unpack AMD's archives, with their own paths."),
    "fetch": ("publishing", "Put the pinned archives where a build finds them."),
    "gpus": ("machine", "Show which libraries have kernels for which GPUs."),
    "init": ("starting", "Write a recipe to start from."),
    "lint": ("checking", "Check recipes, a PKGBUILD or built packages, offline."),
    "needs": ("machine", "List what an application needs from ROCm."),
    "outdated": ("archives", "List the releases that are newer than the pinned one."),
    "render": ("publishing", "Generate out/ again from the recipe and the lock."),
    "sbom": ("queries", "Print a CycloneDX bill of materials."),
    "size": ("queries", "Show where the bytes are."),
    "slim": ("staging", "Copy a ROCm tree or a wheel without other GPUs' code."),
    "stage": ("staging", "Write the packages' tree, or an image layer of it."),
    "test": ("trial", "Run the packages in a sandbox, with no GPU."),
    "why": ("queries", "Tell where a file comes from, and what needs it."),
}
_DONE = (0, 1)
_NOTHING_CHANGED = 2
_INTERRUPTED = 130


def command_named(name: str) -> click.Command:
    module, _ = _COMMANDS[name]
    command: click.Command = getattr(importlib.import_module(f"rocmpack.cli.{module}"), name)
    return command


class _Program(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """The group has only names, which is enough for its help and for completion."""
        name, _, rest = super().resolve_command(ctx, args)
        return name, command_named(name) if name else None, rest

    def invoke(self, ctx: click.Context) -> int:
        """Failures are named here, since click would turn some of them into status 1 or 130."""
        try:
            super().invoke(ctx)
        except SystemExit as leaving:
            if leaving.code in _DONE:
                return int(leaving.code)
            raise _unforeseen(leaving) from leaving
        except (RocmpackError, click.ClickException, click.exceptions.Exit, KeyboardInterrupt):
            raise
        except BaseException as error:  # a panic in an extension module is no Exception
            raise _unforeseen(error) from error
        return 0


@click.group(
    cls=_Program,
    commands=[click.Command(name, short_help=line) for name, (_, line) in _COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="\b\nExample:\n  rocmpack bump latest\n  cd out/rocm-bin && makepkg",
)
@options.network
@options.key
@options.verbosity
@click.version_option(package_name="rocmpack")
def rocmpack() -> None:
    """Turn AMD's prebuilt ROCm into Arch and RPM packages whose runtime half works alone.

    The exit status is 0 when all is clean, 1 when the job is done but has error findings, and 2
    when it could not be done and nothing was changed.
    """


def main() -> NoReturn:
    # A plan is many small objects without cycles, so searching them for garbage is wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with streams.guarded() as output:
        status = _status_of_run(output)
    if status in _DONE:
        sys.exit(status)
    os._exit(status)  # a thread may still hang on a socket, and the cache is safe at any moment


def _status_of_run(output: streams.Guard) -> int:
    try:
        return _run(output)
    except click.ClickException as error:
        error.show()
    except RocmpackError as error:
        console.fail(error)
    except (click.Abort, KeyboardInterrupt):
        click.echo("interrupted", err=True)
        return _INTERRUPTED
    except Exception as error:
        console.fail(_unforeseen(error))
    return _NOTHING_CHANGED


def _run(output: streams.Guard) -> int:
    """Run the command. If this raises anything, all that it wrote has been undone."""
    if output.is_absent:
        raise RocmpackError("standard output is closed", "send it to /dev/null instead")
    with transaction(on_wait=_say_waiting) as journal:
        try:
            status: int = rocmpack.main(prog_name="rocmpack", standalone_mode=False)
        finally:
            # The outcome is settled. Clearing up, or undoing, has to reach its end.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    for text in journal.reports:
        console.warn(text)

    # A reader that closes its pipe has seen all that it wants.
    if output.failure and not isinstance(output.failure, BrokenPipeError):
        message = f"cannot write to standard output: {output.failure.strerror}"
        if not journal.is_writing:  # printing was the job
            raise RocmpackError(message, "free some space, or send it elsewhere")
        console.warn(f"{message}; the job itself is done")
    return status


def _say_waiting(directory: Path) -> None:
    console.note(f"waiting for another rocmpack, which is writing in {directory.absolute()}")


def _unforeseen(error: BaseException) -> RocmpackError:
    if console.is_set("verbose"):
        import traceback

        traceback.print_exception(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        message = f"{error.filename}: {cause}" if error.filename else cause
        hint = "check the path, its permissions and the free space, then run this again"
        return RocmpackError(message, hint)
    if isinstance(error, MemoryError):
        return RocmpackError("out of memory", "free some, then run this again")
    first_line = str(error).partition("\n")[0]
    hint = "nothing was changed; run this again with --verbose, and report what it prints"
    return RocmpackError(f"rocmpack failed with {type(error).__name__}: {first_line}", hint)
