"""The bot's script as GitHub would run it, with a local remote and a stub for `gh`."""

import json
import os
import sys
import tempfile
from pathlib import Path

import yaml

from support.needing import need
from support.tools import run

WORKFLOW = ".github/workflows/rocmpack-bump.yml"
BRANCH = "rocmpack/bump"

# Keeps the pull requests in a JSON file, and answers --jq with the real jq.
GH = """\
import json, os, subprocess, sys
from pathlib import Path

state = Path(os.environ["PULL_REQUESTS"])
requests = json.loads(state.read_text())
verb = sys.argv[2]
options = dict(zip(sys.argv, sys.argv[1:]))
if verb == os.environ.get("GH_FAILS"):
    sys.exit("gh: not permitted")
if verb == "list":
    states = {"open": ["OPEN"], "closed": ["CLOSED", "MERGED"]}[options["--state"]]
    keys = options["--json"].split(",")
    listed = [
        {key: request[key] for key in keys}
        for request in requests
        if request["state"] in states and request["head"] == options["--head"]
    ]
    subprocess.run(["jq", "-r", options["--jq"]], input=json.dumps(listed), text=True, check=True)
    sys.exit()
if verb == "create":
    requests.append({"number": len(requests) + 1, "isCrossRepository": False, "writes": 0})
    requests[-1] |= {"state": "OPEN", "head": options["--head"]}
request = requests[int(sys.argv[3]) - 1 if verb == "edit" else -1]
request["title"] = options["--title"]
request["body"] = Path(options["--body-file"]).read_text()
request["writes"] += 1
state.write_text(json.dumps(requests))
"""

# Answers `rocmpack test` as the test says, and notes which archives were on the disk for it.
ROCMPACK = """\
import json, os, sys
from pathlib import Path

if sys.argv[1] == "test" and "TEST_ANSWER" in os.environ:
    cached = Path(os.environ["ROCMPACK_CACHE"]).glob("rpms/" + "?" * 64)
    archives = {path.stat().st_ino for path in (*cached, *Path("out").rglob("*.rpm"))}
    with open(os.environ["TEST_CALLS"], "a") as calls:
        print(json.dumps([sys.argv[2:], len(archives)]), file=calls)
    status, text = json.loads(os.environ["TEST_ANSWER"])
    print(text, file=sys.stderr if status == 2 else sys.stdout)
    sys.exit(status)
from rocmpack.cli import main
main()
"""


class Forge:
    """Where a packaging repository is hosted."""

    def __init__(self, project):
        need("jq")
        self.project = project
        self.remote = project.base / "origin.git"
        self._state = project.base / "pull-requests.json"
        self._state.write_text("[]")
        self._calls = project.base / "test-calls"
        self._programs = project.base / "bin"
        self._programs.mkdir()
        self._add_program("gh", GH)
        self._add_program("rocmpack", ROCMPACK)

        project.run("init", "--ci")
        project.commit()
        project.git("clone", "-q", "--bare", ".", self.remote)

    @property
    def pull_requests(self):
        return json.loads(self._state.read_text())

    @property
    def test_calls(self):
        """The arguments of each `rocmpack test`, with the number of archives on the disk."""
        return list(map(json.loads, self._calls.read_text().splitlines()))

    def end_pull_request(self, state="CLOSED"):
        requests = self.pull_requests
        requests[-1]["state"] = state
        self._state.write_text(json.dumps(requests))

    def push(self):
        self.project.commit()
        self.project.git("push", "-q", self.remote, "HEAD")

    def git(self, *arguments):
        return self.project.git("-C", self.remote, *arguments)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads")

    def clone(self, *options):
        directory = Path(tempfile.mkdtemp(dir=self.project.base))
        directory.chmod(0o755)
        self.project.git("clone", "-q", *options, self.remote.as_uri(), directory)
        return directory

    def run_bot(self, status=0, test=(0, "all passed"), **environment):
        """`test` is the status and the output of `rocmpack test`, or None to run the real one."""
        if test:
            environment |= {"TEST_ANSWER": json.dumps(test), "TEST_CALLS": str(self._calls)}
        checkout = self.clone("--depth=1")
        workflow = yaml.safe_load((checkout / WORKFLOW).read_text())
        script = workflow["jobs"]["bump"]["steps"][-1]["run"]
        environment |= {
            "PATH": f"{self._programs}{os.pathsep}{os.environ['PATH']}",
            "PULL_REQUESTS": str(self._state),
        }
        place = {"cwd": checkout, "env": self.project.env | environment}
        done = run("bash", "-c", script, check=False, **place)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def _add_program(self, name, source):
        program = self._programs / name
        program.write_text(f"#!{sys.executable}\n{source}")
        program.chmod(0o755)
