"""Throwaway GnuPG keys with a history."""

import subprocess
from contextlib import contextmanager

import debkit
from support.needing import need
from support.tools import run

BORN = "20160801"
SIGNED = "20240401"
EXTENDED = "20250701"


class Signer:
    """A key that was made in 2016, and signs as of 2024. Call it to sign an rpm's header."""

    def __init__(self, home, life="never", *options, algorithm="rsa2048", has_subkey=False):
        need("gpg")
        self.home = home
        self.digest = "SHA512"
        home.mkdir(mode=0o700)
        usage = "cert" if has_subkey else "sign"
        user = "Test <test@example.invalid>"
        self.gpg(BORN, *options, "--quick-gen-key", user, algorithm, usage, life)
        listing = self.gpg(BORN, "-K", "--with-colons").decode()
        self.fingerprint = listing.split("fpr:")[1].strip(":")[:40]
        if has_subkey:
            self.gpg(BORN, "--quick-add-key", self.fingerprint, algorithm, "sign", life)

    def gpg(self, date, *arguments, given=b""):
        command = ["gpg", "--homedir", self.home, "--batch", "--passphrase", ""]
        command += ["--faked-system-time", f"{date}T000000!", *arguments]
        return subprocess.run(command, input=given, capture_output=True, check=True).stdout

    def __call__(self, data):
        return self.gpg(SIGNED, "--digest-algo", self.digest, "--detach-sign", given=data)

    def clearsign(self, data):
        return self.gpg(SIGNED, "--digest-algo", self.digest, "--clearsign", given=data)

    def extend(self):
        """As with AMD's keys, the only self-signatures are then newer than what was signed."""
        self.gpg(EXTENDED, "--quick-set-expire", self.fingerprint, "20y")
        self.gpg(EXTENDED, "--quick-set-expire", self.fingerprint, "20y", "*")

    def public(self, *options):
        return self.gpg("20261201", *options, "--export")

    def export(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.public("--armor"))
        return path


@contextmanager
def signers(directory):
    """Gives a function that makes a `Signer` of some name, and ends their agents afterwards."""

    def make(name, *options, **choices):
        return Signer(directory / f"gpg-{name}", *options, **choices)

    try:
        yield make
    finally:
        for home in directory.glob("gpg-*"):
            run("gpgconf", "--homedir", home, "--kill", "all")


def publish_signed_debs(project, place, debs):
    """An apt repository for a recipe that does not say `unsigned`, with the key to trust."""
    with signers(project.base) as make:
        signer = make("apt")
        debkit.publish(project.mirror / place, debs, sign=signer.clearsign)
        project.env["ROCMPACK_KEY"] = str(signer.export(project.base / "apt.key"))
