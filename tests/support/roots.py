"""Small installations of ROCm, written straight to disk."""

import json
import shutil
import stat
from pathlib import Path

from rpmkit import File, link, raw
from support import binaries

HIP = "libamdhip64.so.6"
LOADER_ENTRY = "/etc/ld.so.conf.d/rocm.conf"


def write(root, files, prefix="/opt/rocm"):
    """`files` maps paths under the prefix, or absolute ones, to a `File` or to text."""
    for path, content in files.items():
        file = content if isinstance(content, File) else File(raw(content))
        whole = path if path.startswith("/") else f"{prefix}/{path}"
        place = root / whole.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)
        if stat.S_ISLNK(file.mode):
            place.symlink_to(file.data.decode())
        else:
            place.write_bytes(file.data)
            place.chmod(stat.S_IMODE(file.mode))
    return root


def with_bare_link(soname, library=None, directory="lib"):
    bare = soname.partition(".so")[0] + ".so"
    library = library or binaries.library(soname, runpath="$ORIGIN")
    return {f"{directory}/{soname}": library, f"{directory}/{bare}": link(soname)}


def small_tree(hip=HIP):
    """Neither lint nor doctor has a finding for it."""
    files = {LOADER_ENTRY: "/opt/rocm/lib\n", "share/doc/hip/LICENSE": "licence\n"}
    return files | with_bare_link(hip)


def add_gpus(root, *gpus):
    """As the kernel lists them, after a CPU. Each has its node's number as its id."""
    nodes = {"0/properties": "simd_count 0\ngfx_target_version 0\n"}
    for node, gpu in enumerate(gpus, 1):
        version = int(gpu[3:-2]) * 10_000 + int(gpu[-2], 16) * 100 + int(gpu[-1], 16)
        lines = [f"gfx_target_version {version}", f"drm_render_minor {127 + node}"]
        nodes[f"{node}/properties"] = "\n".join([*lines, f"unique_id {node}", ""])
    return write(root, nodes, "/sys/class/kfd/kfd/topology/nodes")


def add_glibc(root):
    """This machine's, which makes the root a whole system."""
    loaded = Path("/proc/self/maps").read_text().split()
    for name, directory in (("libc.so.6", "usr/lib"), ("ld-linux-x86-64.so.2", "lib64")):
        (root / directory).mkdir(parents=True, exist_ok=True)
        own_copy = next(word for word in loaded if word.endswith(f"/{name}"))
        shutil.copy(own_copy, root / directory / name)


def diagnosis(project, *arguments, root="root", **environment):
    """doctor's whole JSON, by default for the project's `root`."""
    command = ("doctor", "--root", root, "--format", "json", *arguments)
    done = project.run(*command, status=None, env=environment)
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def verdicts(report):
    return {(found["severity"], found["rule"], found["subject"]) for found in report["findings"]}


def the_finding(report):
    [finding] = report["findings"]
    return finding
