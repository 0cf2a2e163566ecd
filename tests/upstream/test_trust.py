import os
from dataclasses import replace

import pytest
from pysequoia.packet import PacketPile

import rpmkit
from rocmpack.system.rocm import layout
from rocmpack.upstream.trust.signature import parse_key
from rpmkit import Rpm
from support.needing import shared
from support.signing import signers
from support.tools import run

PART = Rpm("part", {"share/a": "right"})


def publish_bytes(project, content):
    rpm = replace(PART)
    rpm.content = lambda: content
    project.publish(rpm)
    return project.repository() / rpm.filename


def rpmkeys_accepts(project, rpm, key):
    database = ("--dbpath", project.base / "rpmdb")
    run("rpmkeys", *database, "--import", key)
    verdict = run("rpmkeys", *database, "--checksig", rpm, check=False)
    return not verdict.returncode and "signatures OK" in verdict.stdout


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    with signers(tmp_path_factory.mktemp("keys")) as make:
        yield make("stranger", has_subkey=True)


HISTORIES = {
    "plain": lambda make: make("ours"),
    "certified with SHA-1": lambda make: make("ours", "never", "--cert-digest-algo", "SHA1"),
    "expired": lambda make: make("ours", "9y"),
    "extended": lambda make: make("ours", "9y"),
    "subkey": lambda make: make("ours", has_subkey=True),
    "subkey, extended": lambda make: make("ours", "9y", has_subkey=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("history", HISTORIES)
def test_verdict_is_that_of_rpmkeys(project, signer, stranger, history):
    ours = HISTORIES[history](signer)
    plain = replace(PART, codec="")
    good = replace(plain, sign=ours).content()
    contents = {
        "is not signed": plain.content(),
        "is signed by the key": replace(plain, sign=stranger).content(),
        "is not valid": replace(plain, sign=lambda header: ours(header + b"!")).content(),
        "payload does not match": good.replace(b"right", b"wrong"),
    }
    if history.endswith("extended"):
        ours.extend()
    key = ours.export(project.base / "key.asc")
    project.write_recipe(["part"], source="")

    for refusal, content in contents.items():
        assert not rpmkeys_accepts(project, publish_bytes(project, content), key)
        assert refusal in project.refused("bump", "6.1", "--key", key)
    assert rpmkeys_accepts(project, publish_bytes(project, good), key)
    project.run("bump", "6.1", env={"ROCMPACK_KEY": str(key)})


@pytest.mark.slow
def test_subkey_that_the_key_did_not_bind_is_not_trusted(project, signer, stranger):
    ours = signer("ours", "9y", has_subkey=True)
    ours.extend()
    *_, subkey, binding = PacketPile.from_bytes(stranger.public())
    key = project.base / "key.gpg"
    key.write_bytes(ours.public() + bytes(subkey) + bytes(binding))
    project.publish(replace(PART, sign=stranger))
    project.write_recipe(["part"], source="")
    assert ours.fingerprint in project.refused("bump", "6.1", "--key", key)


@pytest.mark.slow
def test_revoked_subkey_is_not_trusted(project, signer):
    ours = signer("ours", "9y", has_subkey=True)
    project.publish(replace(PART, sign=ours))
    ours.extend()
    answers = b"key 1\nrevkey\ny\n1\n\ny\nsave\n"  # the reason: it was compromised
    ours.gpg("20260101", "--command-fd=0", "--edit-key", ours.fingerprint, given=answers)
    project.write_recipe(["part"], source="")
    key = ours.export(project.base / "key.asc")
    assert "is not valid" in project.refused("bump", "6.1", "--key", key)


def test_signature_with_sha1_is_refused_as_such(project, signer):
    ours = signer("ours")
    ours.digest = "SHA1"
    project.publish(replace(PART, sign=ours))
    project.write_recipe(["part"], source="")
    key = ours.export(project.base / "key.asc")
    assert "is signed with SHA-1" in project.refused("bump", "6.1", "--key", key)


def test_real_signed_rpm_is_accepted(project):
    rpm = Rpm("rpm-basic", version="2.3.4")
    rpm.content = shared("data/rpms/v4-signed-rsa4096.rpm").read_bytes
    project.publish(rpm)
    project.write_recipe(["rpm-basic"], source="")
    # It gets past its signature, to the finding that it is no part of ROCm.
    its_key = shared("data/rpms/v4-signed-rsa4096.asc")
    assert "install nothing under /opt" in project.refused("bump", "6.1", "--key", its_key)
    amds_key = shared("data/rocm.gpg.key")
    assert "is signed by the key" in project.refused("bump", "6.1", "--key", amds_key)


def test_pinned_fingerprint_is_that_of_amds_key():
    [known] = [key for key in layout().keys if key.under == "https://repo.radeon.com/"]
    assert parse_key(shared("data/rocm.gpg.key").read_bytes()).fingerprint == known.fingerprint


def test_key_on_the_server_must_have_amds_fingerprint(project, signer):
    ours = signer("ours")
    project.publish(replace(PART, sign=ours))
    ours.export(project.mirror / "rocm/rocm.gpg.key")
    project.write_recipe(["part"], source="")
    expected = "CA8BB4727A47B4D09B4EE8969386B48A1A693C5C"
    assert f"is {ours.fingerprint}, not {expected}" in project.refused("bump", "6.1")


def test_key_file_overrules_the_recipes_fingerprint_and_is_needed_only_once(project, stranger):
    project.publish(replace(PART, sign=stranger))
    project.write_recipe(["part"], source=f'fingerprint = "{"A" * 40}"')
    project.run("bump", "6.1", "--key", stranger.export(project.base / "key.asc"))
    project.run("bump", "6.1")
    project.write_recipe(["part"], source=f'fingerprint = "{"B" * 40}"')
    assert "no signing key" in project.refused("bump", "6.1")


def test_unknown_key_is_printed_and_pinned_and_then_required(project, signer):
    base = project.mirror / "rocm/packages-multi-arch"
    first = signer("first")
    second = signer("second")
    project.write_recipe(
        ["part"], source="", url="https://repo.amd.com/rocm/packages-multi-arch/{release}"
    )
    rpmkit.publish(base / "6.1", [replace(PART, sign=first)])
    first.export(base / "gpg/rocm.gpg")
    assert first.fingerprint in project.run("bump", "6.1").stderr
    assert first.fingerprint in (project.lock / "pins.toml").read_text()
    rpmkit.publish(base / "6.2", [replace(PART, sign=second)])
    second.export(base / "gpg/rocm.gpg")
    assert f"is {second.fingerprint}, not {first.fingerprint}" in project.refused("bump", "6.2")


def test_pins_made_without_signatures_are_checked_once_they_are_asked_for(project, stranger):
    project.bump(PART)
    project.write_recipe(["part"], source="")
    key = stranger.export(project.base / "key")
    assert "is not signed" in project.refused("bump", "6.1", "--key", key)


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        (None, "cannot read the key"),
        (10, "not one OpenPGP public key"),
        (5 << 20, "past the limit"),
        (3 << 30, "past the limit"),
    ],
)
def test_bad_key_file_is_refused_even_when_no_key_is_needed(project, size, cause):
    project.bump(PART)
    key = project.base / "key"
    if size:
        key.touch()
        os.truncate(key, size)
    assert cause in project.refused("bump", "6.1", "--key", key)
