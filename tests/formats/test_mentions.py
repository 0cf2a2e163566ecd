"""What headers, .pc files and CMake files name."""

import pytest

from rocmpack.formats.mentions import mentions_in
from rocmpack.lock.inventory import format_inventory, parse_inventory
from rocmpack.tree.entry import Entry, Mentions

CONFIG = "/opt/rocm/lib/cmake/x/x-config.cmake"
PC = "/opt/rocm/lib/pkgconfig/x.pc"
HEADER = "/opt/rocm/include/x/x.h"


def read(path, text):
    return mentions_in(path, text.encode()) or Mentions()


@pytest.mark.parametrize(
    ("text", "finds"),
    [
        ("find_dependency(hip)", ["cmake(hip)"]),
        ("FIND_DEPENDENCY ( hip 6.0 )", ["cmake(hip)"]),
        ("find_package(hip REQUIRED)\nfind_package(other QUIET)", ["cmake(hip)"]),
        ("# find_dependency(a)\n#[=[\nfind_dependency(b)\n]=]", []),
        ('message("a ) find_dependency(b)")', []),
        ("if(WIN32)\nfind_dependency(a)\nelse()\nfind_dependency(b)\nendif()", ["cmake(b)"]),
        ("set(shared ON)\nif(NOT shared)\nfind_dependency(a)\nendif()", []),
        ("if(A AND (B OR C))\nfind_dependency(a)\nendif()", ["?cmake(a)"]),
        ("if(A)\nset(b ON)\nendif()\nif(b)\nfind_dependency(a)\nendif()", ["?cmake(a)"]),
        ("if(UNIX)\nelseif(A)\nelse()\nfind_dependency(a)\nendif()", []),
        ("if(A)\nelseif(WIN32)\nelse()\nfind_dependency(a)\nendif()", ["?cmake(a)"]),
        ("macro(m name)\nfind_dependency(a)\nendmacro()\nfind_dependency(${name})", []),
    ],
)
def test_cmake_packages_are_sure_only_where_every_project_asks_for_them(text, finds):
    assert list(read(CONFIG, text).finds) == finds


@pytest.mark.parametrize(
    ("text", "imports"),
    [
        ('include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")', ["targets.cmake"]),
        ('include("${CMAKE_CURRENT_LIST_DIR}/a.cmake" OPTIONAL)\ninclude(CheckFlag)', []),
        ('if(EXISTS "${x}")\ninclude("${CMAKE_CURRENT_LIST_DIR}/a.cmake")\nendif()', []),
        ('set_and_check(B "${PACKAGE_PREFIX_DIR}/bin")\nset_and_check(C "${B}/c")',
         ["../../../bin", "../../../bin/c"]),
        ('get_filename_component(P "${CMAKE_CURRENT_LIST_FILE}" PATH)\n'
         'get_filename_component(P "${P}" PATH)\nif(P STREQUAL "/")\nset(P "")\nendif()\n'
         'set_target_properties(t PROPERTIES IMPORTED_LOCATION "${P}/libx.so")', ["../libx.so"]),
        ('set_property(TARGET t PROPERTY I "$<$<C:HIP>:${_IMPORT_PREFIX}/include>;${OTHER}/a")',
         ["../../../include"]),
    ],
)  # fmt: skip
def test_cmake_files_are_named_from_the_config(text, imports):
    assert list(read(CONFIG, text).imports) == imports


def test_absolute_paths_are_taken_as_written_and_nothing_like_them_is():
    text = 'set(L "-L/__w/a/lib;$<LINK_ONLY:/__w/b.so>" ${X}/c/d /W4 "^/e/f$" https://g.h/i/j)'
    assert read(CONFIG, text + "\n# /__w/comment").paths == ("/__w/a/lib", "/__w/b.so")


def test_pc_file_names_its_directories_libraries_and_modules():
    text = (
        "prefix=${pcfiledir}/../..\nlibdir=${prefix}/lib\nURL: https://a.b/c/d\n"
        "Requires: a >= 1.0, b\nRequires.private: c=2\n"
        "Libs: -L${libdir} -lx\nCflags: -I${prefix}/include -I/__w/a -I${unset}\n"
    )
    assert read(PC, text) == Mentions(
        imports=("../../include", "/__w/a", "?../../lib/libx.so"),
        finds=("pkgconfig(a)", "pkgconfig(b)", "pkgconfig(c)"),
        paths=("/__w/a",),
    )


def test_header_names_what_it_includes_outside_comments():
    text = (
        '#ifndef X_H\n#define X_H\n# include "a.h"\n#include <vector>\n/*\n#include <b.h>\n*/\n'
        "// #include <c.h>\n#if D\n#include <d/d.h>\n#endif\n#include <e/e.hpp>\n#endif\n"
    )
    assert read(HEADER, text).includes == ("?d/d.h", "a.h", "e/e.hpp")
    assert read("/opt/rocm/lib/llvm/include/x.h", text) == Mentions()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (CONFIG, "find_dependency(a)\nset(b /c/d)\n"),
        (PC, "libdir=/a/b\nRequires: c\n"),
        (HEADER, "#include <a.h>\n"),
    ],
)
def test_byte_order_mark_and_crlf_change_nothing_and_the_lock_keeps_it(path, text):
    mentions = read(path, "\ufeff" + text.replace("\n", "\r\n"))
    assert mentions == read(path, text) != Mentions()
    entry = Entry(path, "file", mentions=mentions)
    assert parse_inventory(format_inventory([entry])) == (entry,)


@pytest.mark.parametrize(
    ("path", "start", "line"),
    [(CONFIG, 'set(a "/b/c")\n', 'set(a "${a}${a}")\n'), (PC, "a=/b/c\n", "a=${a}${a}\n")],
)
def test_variable_that_doubles_itself_stays_small(path, start, line):
    uses = "include(${a})" if path == CONFIG else "Cflags: -I${a}"
    assert read(path, start + line * 200 + uses).imports == ()
