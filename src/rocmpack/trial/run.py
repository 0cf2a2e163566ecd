"""Running the checks side by side."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import filterfalse

from rocmpack.messages import some
from rocmpack.trial.checks import SECONDS, Check, checks_of
from rocmpack.trial.gpu import simulated
from rocmpack.trial.packages import Packages
from rocmpack.trial.sandbox import Sandboxes, lacking
from rocmpack.trial.verdicts import Result, judge, judge_lack, result_of

Progress = Callable[[str, int, int], None]  # what has ended, how many are done, and of how many

_MOST_WORKERS = 8  # a compiler takes much memory
_STEPS_OF_KERNELS = 20  # a large library takes long in all, though each kernel is quick
_TOOL_PACKAGES = {"cc": "gcc", "c++": "g++", "pkg-config": "pkgconf"}


class Trial:
    def __init__(
        self, packages: Packages, sandboxes: Sandboxes, named: Sequence[str], seconds: int | None
    ) -> None:
        self.gpus = packages.gpus(named)
        self.unchecked: list[str] = []
        self._packages = packages
        self._sandboxes = sandboxes
        self._are_named = bool(named)
        self._limits: Mapping[str, int] = {
            kind: seconds or usual for kind, usual in SECONDS.items()
        }
        self._views: dict[frozenset[str], list[str]] = {}
        self._installing = threading.Lock()

    def run(self, progress: Progress) -> list[Result]:
        checks = checks_of(self._packages, self.gpus, self._limits["kernels"])
        # The longest go first, so that no core is left with one of them at the end.
        longest_first = sorted(checks, key=lambda check: -SECONDS[check.kind])
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_WORKERS)) as pool:
            try:
                jobs = {check: pool.submit(self._result, check) for check in longest_first}
                for done, job in enumerate(as_completed(jobs.values()), 1):
                    progress(_in_a_line(job.result()), done, len(jobs))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                self._sandboxes.stop()
        results = [jobs[check].result() for check in checks]
        if not any(check.kind == "kernels" for check in checks):
            self.unchecked.append(f"kernels for {some(self.gpus)}: no library has any, for any GPU")
        silent = {result.subject.partition(" ")[0] for result in results if _is_silent(result)}
        if silent:
            self.unchecked.append(f"the kernels of {some(sorted(silent))}: HIP is told of none")
        return list(filterfalse(_is_silent, results))

    def _result(self, check: Check) -> Result:
        if check.obstacle:
            return result_of(check, "skipped", check.obstacle)
        if absent := self._packages.not_given(check.present):
            return result_of(check, "skipped", f"it needs {some(absent)}", "give that package too")
        if check.lacks:
            return judge_lack(check, self._packages, self._are_named)
        if tools := lacking(check.tools):
            hint = "install " + ", ".join(_TOOL_PACKAGES.get(tool, tool) for tool in tools)
            return result_of(check, "skipped", f"this machine lacks {', '.join(tools)}", hint)
        view = self._view_of(check.present)
        seconds = self._limits[check.kind]
        if check.gpu:
            view = view + simulated(check.gpu, self._sandboxes.new_directory())
            seconds *= _STEPS_OF_KERNELS
        return judge(check, self._sandboxes.run(check.script, view, seconds), self._packages)

    def _view_of(self, present: frozenset[str]) -> list[str]:
        with self._installing:
            if present not in self._views:
                root = self._sandboxes.new_directory()
                self._packages.install(present, root)
                self._views[present] = self._sandboxes.view_of(root, self._packages.variables)
            return self._views[present]


def _is_silent(result: Result) -> bool:
    """A library that loads its kernels by itself, as Tensile does, has passed nothing."""
    return result.result == "passed" and result.detail == "0 kernels load"


def _in_a_line(result: Result) -> str:
    verdict = "nothing" if _is_silent(result) else result.result
    return f"{verdict:<7} {result.check} {result.subject}"
