import io
import textwrap
import tomllib
from pathlib import Path

import pytest

from rocmpack.formats.licences import licence_of_text
from rocmpack.formats.tarball import scan_tarball
from rocmpack.system import spdx
from support.needing import CHECKOUT, unavailable
from tarkit import Tarball

MIT = (CHECKOUT / "LICENSE").read_text().partition("\n")[2]  # without its heading
DEBIANS_TEXTS = {
    "Apache-2.0": "Apache-2.0",
    "BSD": "BSD-3-Clause",
    "CC0-1.0": "CC0-1.0",
    "GFDL-1.3": "GFDL-1.3-only",
    "GPL-2": "GPL-2.0-only",
    "GPL-3": "GPL-3.0-only",
    "LGPL-2": "LGPL-2.0-only",
    "LGPL-2.1": "LGPL-2.1-only",
    "LGPL-3": "LGPL-3.0-only",
    "MPL-2.0": "MPL-2.0",
    "Artistic": "LicenseRef-unknown",
    "MPL-1.1": "LicenseRef-unknown",
}


def debians(name):
    path = Path("/usr/share/common-licenses", name)
    if not path.exists():
        unavailable("needs Debian's /usr/share/common-licenses")
    return path.read_text()


def licence_of(text, name="LICENSE"):
    return licence_of_text(f"/opt/rocm/share/doc/part/{name}", text.encode())


@pytest.mark.parametrize("name", DEBIANS_TEXTS)
def test_whole_text_gives_its_licence_and_none_that_it_mentions(name):
    assert licence_of(debians(name)) == DEBIANS_TEXTS[name]


@pytest.mark.parametrize(
    "text",
    [
        MIT,
        "\ufeff" + MIT.replace("\n", "\r\n"),
        MIT.upper(),
        textwrap.indent(textwrap.fill(MIT, 40), " * "),
        "# The MIT Licence (MIT)\n",
        "SPDX-License-Identifier: MIT\n",
    ],
)
def test_layout_of_a_text_changes_nothing(text):
    assert licence_of(text) == "MIT"


def test_bsd_licences_are_told_apart_in_one_file():
    three_clauses = debians("BSD")
    third = three_clauses[three_clauses.index("3. Neither") : three_clauses.index("THIS SOFTWARE")]
    two_clauses = three_clauses.replace(third, "")
    assert licence_of(two_clauses) == "BSD-2-Clause"
    assert licence_of(two_clauses + three_clauses + MIT) == "BSD-2-Clause AND BSD-3-Clause AND MIT"


def test_exception_takes_the_place_of_the_licence_that_it_amends():
    text = debians("Apache-2.0") + "\n---- LLVM Exceptions to the Apache 2.0 License ----\n"
    assert licence_of(text) == "Apache-2.0 WITH LLVM-exception"


@pytest.mark.parametrize("text", ["End User License Agreement", "Not the MIT License"])
def test_nothing_is_guessed_about_an_unknown_text(text):
    assert licence_of(text) == "LicenseRef-unknown"


def test_notice_that_only_credits_authors_adds_no_licence():
    assert licence_of("Copyright 2026 the authors", "NOTICES.txt") == ""


def test_archive_has_the_licences_of_all_its_texts():
    files = {
        "share/doc/a/LICENSE.md": MIT,
        "share/doc/b/COPYING": debians("GPL-3"),
        "share/doc/c/LICENSE": MIT,
        "share/c/data": debians("GPL-2"),
    }
    scan = scan_tarball(io.BytesIO(Tarball(files).content()), "rocm.tar.gz")
    assert scan.licence == "GPL-3.0-only AND MIT"


def test_every_name_in_the_table_is_spdxs():
    table = tomllib.loads((CHECKOUT / "src/rocmpack/data/licence_texts.toml").read_text())
    names = [licence["name"] for licence in table["licences"]]
    assert [spdx.canonical(name) for name in names] == names
