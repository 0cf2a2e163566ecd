import json
import shutil
import tomllib
import zipfile

import pytest

from rpmkit import File, library, program
from support import releases, wheels
from support.project import snapshot
from support.roots import write
from support.wheels import wheel

LISTS = {
    "requirements.txt": "\ufeff# ML\r\n\r\nTensorFlow_ROCm[extra] == 2.14.0.600 \\\r\n"
    "  --hash=sha256:0\r\nnumpy<2\r\n# cupy-rocm-5-0\r\n",
    "Pipfile.lock": json.dumps(
        {"_meta": {}, "default": {"tensorflow-rocm": {"version": "==2.14.0.600"}}}
    ),
    "uv.lock": 'version = 1\n[[package]]\nname = "tensorflow-rocm"\nversion = "2.14.0.600"\n'
    '[[package]]\nname = "torch"\nversion = "2.3.0"\n',
}


def needs(project, path):
    """Its JSON, with the evidence for each need under its kind and name."""
    [application] = json.loads(project.run("needs", "--format", "json", path).stdout)
    evidence = {(need["kind"], need["name"]): need["evidence"] for need in application["needs"]}
    return application | {"needs": evidence}


def recipe_for(project, *options):
    project.run("init", "app-bin", *options)
    return tomllib.loads((project.root / "recipes/app-bin.toml").read_text())


@pytest.mark.parametrize("path", ["wheels/app-1.0-py3-none-any.whl", "wheels", "app", "app/ext.so"])
def test_links_strings_and_data_are_found_without_running_anything(project, gcc, path):
    boom = '__attribute__((constructor)) void boom(void) { int creat(); creat("ran", 0600); }\n'
    opens = ["librocblas.so", "libhiprtc.so.5", "libGL.so.1", "ld.lld", "/opt/rocm-6.0.0/bin"]
    binary = library("", ["libamdhip64.so.6", "libz.so.1"], opens, source=boom)
    (project.root / "app").mkdir()
    (project.root / "app/ext.so").write_bytes(binary.data)
    wheel(project, "wheels/app-1.0-py3-none-any.whl", {"app/ext.so": binary})
    found = needs(project, path)
    assert found["needs"] == {
        ("links", "libamdhip64.so.6"): ["NEEDED in ext.so"],
        ("opens", "librocblas.so"): ["a string in ext.so"],
        ("tries", "libhiprtc.so.5"): ["a string in ext.so"],
        ("data", "llvm/bin/ld.lld"): ["a string in ext.so"],
    }
    assert found["rocm_major"] == 6
    assert found["prefixes"] == ["/opt/rocm-6.0.0"]
    assert "ran" not in snapshot(project.root)


def test_what_a_wheel_bundles_is_no_need(project, gcc):
    files = {
        "libtorch_hip.so": library("libtorch_hip.so", ["libamdhip64.so"]),
        "libamdhip64.so": library("libamdhip64.so", opens=["libamd_comgr.so"]),
    }
    name = wheel(project, "torch-2.3.0+rocm6.0-cp311-cp311-linux_x86_64.whl", files)
    assert needs(project, name)["needs"] == {}


@pytest.mark.parametrize(
    ("name", "links", "profile", "opened"),
    [
        ("libtensorflow_framework.so.2", "libamdhip64.so.6", ["TensorFlow"], "libhipblaslt.so"),
        ("resolve", "libOpenCL.so.1", ["OpenCL"], "libamdocl64.so"),
        ("blender", "libamdhip64.so.6", ["Blender"], "libamdhip64.so"),
    ],
)
def test_profile_adds_what_binaries_do_not_show(project, gcc, name, links, profile, opened):
    (project.root / name).write_bytes(program([links]).data)
    found = needs(project, name)
    assert found["profiles"] == profile
    assert ("opens", opened) in found["needs"]


def test_build_for_the_cpu_matches_no_profile(project, gcc):
    (project.root / "libtensorflow_framework.so.2").write_bytes(program(["libz.so.1"]).data)
    assert needs(project, "libtensorflow_framework.so.2")["needs"] == {}


def test_cupy_needs_hiprtc_and_init_keeps_it(project, gcc):
    name = wheels.cupy(project)
    assert ("opens", "libhiprtc.so.7") in needs(project, name)["needs"]
    assert "libhiprtc.so" in recipe_for(project, "--for", name)["keep"]["libraries"]


@pytest.mark.parametrize("shape", [wheels.cupy, wheels.onnxruntime])
def test_prefix_in_a_runpath_or_in_the_path_of_a_header_is_not_looked_under(project, gcc, shape):
    assert needs(project, shape(project))["prefixes"] == []


def test_backends_are_alternatives(project, gcc):
    name = wheels.bitsandbytes(project)
    found = needs(project, name)
    assert found["rocm_major"] is None
    assert found["rocm_majors"] == [6, 7]
    assert [len(group) for group in found["backends"]] == [3]
    assert "has backends for ROCm 6 and 7" in project.run("needs", name).stdout

    recipe = recipe_for(project, "--for", name)
    assert recipe["keep"]["libraries"] == ["libhipblas.so", "librocrand.so"]
    assert "libraries" not in recipe["expect"]


def test_triton_can_do_without_all_but_hip(project, gcc):
    found = needs(project, wheels.triton(project))["needs"]
    assert [name for kind, name in found if kind != "tries"] == ["libamdhip64.so"]
    assert ("tries", "libamdocl64.so") in found


def test_gpus_of_an_application_are_listed(project, gcc):
    name = wheels.llama_cpp(project, "gfx1100", "gfx90a:xnack-")
    assert set(needs(project, name)["gpus"]) == {"gfx1100", "gfx90a:xnack-"}
    assert "GPU code in libggml-hip.so\n    gfx1100, " in project.run("needs", name).stdout


@pytest.mark.parametrize("name", LISTS)
def test_package_list_is_answered_from_the_profiles_and_says_so(project, name):
    (project.root / name).write_bytes(LISTS[name].encode())
    found = needs(project, name)
    assert found["profiles"] == ["TensorFlow"]
    assert found["rocm_major"] == 6
    assert {
        ("links", "librccl.so"),
        ("opens", "libhipblaslt.so"),
        ("data", "amdgcn/bitcode/opencl.bc"),
    } <= found["needs"].keys()
    assert "Answered from profiles (TensorFlow)" in project.run("needs", name).stdout


@pytest.mark.parametrize(
    ("line", "profile", "major"),
    [
        ("cupy-rocm-5-0", "CuPy", 5),
        ("jax-rocm60-pjrt>=0.4", "JAX", 6),
        ("jax-rocm7-plugin", "JAX", 7),
        ("jax_rocm10_plugin==0.12.0", "JAX", 10),
        ("cupy-rocm-10-1", "CuPy", 10),
        ("torch==2.3.0+rocm6.0", "PyTorch", 6),
        ("torch==2.12.0+rocm10.1.0", "PyTorch", 10),
        ("onnxruntime-migraphx", "ONNX Runtime with MIGraphX", None),
        ("onnxruntime-rocm", "ONNX Runtime", None),
        ("llama_cpp_python", "llama.cpp", None),
    ],
)
def test_package_names_give_profile_and_major(project, line, profile, major):
    (project.root / "requirements.txt").write_text(line)
    found = needs(project, "requirements.txt")
    assert found["profiles"] == [profile]
    assert found["rocm_major"] == major


def test_rocm_10_is_said_with_its_hip(project):
    (project.root / "requirements.txt").write_text("jax-rocm10-plugin")
    assert (
        "ROCm 10, whose HIP is libamdhip64.so.7" in project.run("needs", "requirements.txt").stdout
    )


def test_list_that_another_draws_in_is_said_to_be_unread(project):
    (project.root / "requirements.txt").write_text("-r gpu.txt\nnumpy\n")
    assert "It draws in gpu.txt" in project.run("needs", "requirements.txt").stdout


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_list_in_a_wide_encoding_is_refused_as_such(project, encoding):
    (project.root / "requirements.txt").write_text("cupy-rocm-5-0\r\n", encoding=encoding)
    assert "is UTF-16" in project.refused("needs", "requirements.txt")


def test_comment_in_another_encoding_does_no_harm(project):
    (project.root / "requirements.txt").write_text("# caf\xe9\ncupy-rocm-5-0\n", encoding="latin-1")
    assert needs(project, "requirements.txt")["profiles"] == ["CuPy"]


@pytest.mark.parametrize(
    ("line", "count"), [(b"a" * 1023 + b"\n", 33 << 10), (b"a\n", 500_001)], ids=["bytes", "lines"]
)
def test_list_past_a_limit_is_refused(project, line, count):
    (project.root / "requirements.txt").write_bytes(line * count)
    assert "past the limit" in project.refused("needs", "requirements.txt")


def test_wheel_that_unpacks_past_the_limit_is_refused_before_it_is_read(project):
    with zipfile.ZipFile(project.root / "huge.whl", "w") as archive:
        archive.writestr("huge.so", b"")
        archive.getinfo("huge.so").file_size = 65 << 30
    assert "past the limit" in project.refused("needs", "huge.whl")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.whl", "not a readable wheel"), ("uv.lock", "list of packages"), ("a.py", "nothing that")],
)
def test_unreadable_input_is_refused(project, name, cause):
    (project.root / name).write_text("not what it says")
    assert cause in project.refused("needs", name)


def test_init_writes_the_needs_as_what_to_keep_and_expect(project, gcc):
    (project.root / "app").write_bytes(
        program(["librccl.so.1"], ["librocblas.so", "opencl.bc"]).data
    )
    recipe = recipe_for(project, "--for", "app", "--gfx", "GFX90A")
    assert recipe["keep"] == {
        "libraries": ["librccl.so", "librocblas.so"],
        "paths": ["amdgcn/bitcode"],
    }
    assert recipe["expect"] == {
        "libraries": ["librccl.so.1", "librocblas.so"],
        "paths": ["amdgcn/bitcode/opencl.bc"],
    }
    assert recipe["slim"] == {"gfx": ["gfx90a"]}
    (project.root / "plain").write_bytes(program().data)
    assert "no need of ROCm" in project.refused("init", "other", "--for", "plain")


@pytest.mark.parametrize(
    "line",
    [
        "rocm[libraries]",
        "ROCm[libraries,devel] == 7.14.0",
        "vllm==0.9.0+rocm6.4",
        "jax[rocm]",
        "torch[device-gfx1100]",
        "--extra-index-url https://example.invalid/whl/rocm6.4",
        "thing @ git+https://example.invalid/ROCm/thing",
    ],
)
def test_line_that_says_rocm_needs_it(project, line):
    (project.root / "requirements.txt").write_text(f"numpy\n{line}  # for the GPU\n")
    found = needs(project, "requirements.txt")
    assert (found["needs_rocm"], found["unexplained"]) == (True, [line])
    assert "requirements.txt: needs ROCm" in project.run("needs", "requirements.txt").stdout
    assert "which of its libraries" in project.refused("init", "a-bin", "--for", "requirements.txt")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.lock", '[[package]]\nname = "vllm"\nversion = "0.9.0+rocm6.4"\n'),
        ("Pipfile.lock", '{"default": {"jax": {"extras": ["rocm"], "version": "==0.6"}}}'),
    ],
)
def test_lock_that_says_rocm_needs_it(project, name, text):
    (project.root / name).write_text(text)
    assert needs(project, name)["needs_rocm"] is True


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "numpy\nrocmpack\nrocm-docs-core\nhipster\n# rocm\n"),
        ("requirements.txt", "-e ./vendor/thing\n"),
        ("CMakeLists.txt", "find_package(hip REQUIRED)\n"),
        ("flake.lock", '{"nodes": {}}'),
    ],
)
def test_list_is_never_said_to_have_no_need(project, name, text):
    (project.root / name).write_text(text)
    assert needs(project, name)["needs_rocm"] is None
    assert "no need" not in project.run("needs", name).stdout


def test_list_that_another_draws_in_is_read_once(project):
    write(project.root, {"/requirements.txt": "-r more/gpu.txt\n"})
    write(project.root, {"/more/gpu.txt": "-r ../requirements.txt\ncupy-rocm-7-0\n"})
    found = needs(project, "requirements.txt")
    assert (found["profiles"], found["unread"]) == (["CuPy"], [])


@pytest.mark.parametrize(
    ("source", "need"),
    [
        ("import ctypes\nlib = ctypes.CDLL('libamd_smi.so')\n", ("opens", "libamd_smi.so")),
        (
            "import ctypes\ndef f():\n  ctypes.CDLL('/opt/rocm/lib/librccl.so.1')",
            ("tries", "librccl.so.1"),
        ),
        (
            "from ctypes.util import find_library\np = find_library('hiprtc')",
            ("tries", "libhiprtc.so"),
        ),
    ],
)
@pytest.mark.parametrize("path", ["mon-1-py3-none-any.whl", "venv"])
def test_library_that_is_opened_through_ctypes_is_a_need(project, source, need, path):
    wheel(project, "mon-1-py3-none-any.whl", {"mon/gpu.py": File(source.encode())})
    wheels.install(project.root / "venv" / wheels.SITE, "mon", "1", {"mon/gpu.py": source})
    assert needs(project, path)["needs"] == {need: ["named in gpu.py"]}


@pytest.mark.parametrize(
    ("files", "needs_rocm"),
    [
        ({"a/__init__.py": b"print('libamdhip64.so')"}, False),
        ({"a/core.pyd": b"MZ"}, None),
        ({"a/core.so": b"\x7fELF\x02\x01" + bytes(10) + b"\x03\0\xb7\0"}, None),
        ({"a/payload.tar.xz": b""}, None),
        ({"a/kernel.hip": b""}, True),
        ({"a-1.dist-info/METADATA": b"Requires-Dist: rocm[libraries]\r\n"}, True),
        ({"a-1.dist-info/METADATA": b'Requires-Dist: amdsmi; extra == "amd"\n'}, False),
    ],
)
def test_no_need_is_said_only_of_a_wheel_that_was_understood(project, files, needs_rocm):
    name = wheel(
        project, "a-1-py3-none-any.whl", {path: File(data) for path, data in files.items()}
    )
    assert needs(project, name)["needs_rocm"] is needs_rocm
    assert ("no need" in project.run("needs", name).stdout) == (needs_rocm is False)


def test_list_in_a_directory_is_said_to_be_unread(project):
    write(project.root, {"/app/app.py": "import torch", "/app/requirements.txt": "torch"})
    assert needs(project, "app")["unread"] == ["requirements.txt"]
    assert "whether it needs ROCm is not known" in project.refused("init", "a-bin", "--for", "app")


def test_script_alone_is_read(project):
    (project.root / "one.py").write_text("import ctypes\nctypes.CDLL('libamdhip64.so')")
    assert list(needs(project, "one.py")["needs"]) == [("opens", "libamdhip64.so")]


def test_link_into_a_store_is_followed_but_not_one_to_rocm(project, gcc):
    (project.root / "app").mkdir()
    for name, links in {"ext.so": ["libamdhip64.so.6"], "libamdhip64.so.6": []}.items():
        (project.root / name).write_bytes(library(name, links).data)
        (project.root / "app" / name).symlink_to(f"../{name}")
    assert list(needs(project, "app")["needs"]) == [("links", "libamdhip64.so.6")]


@pytest.mark.standin
@pytest.mark.parametrize(
    ("package", "library"),
    [("amdsmi==7.0.2", "libamd_smi.so"), ("rocm-bindings-hip==10.0.0.0.1.2", "libamdhip64.so")],
)
def test_published_bindings_name_their_library_in_their_own_files(project, package, library):
    shutil.copy(releases.wheel(package), project.root / "unnamed.whl")
    assert library in {name for _, name in needs(project, "unnamed.whl")["needs"]}
