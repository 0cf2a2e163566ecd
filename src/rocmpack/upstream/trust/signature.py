"""The key that a source must be signed with, and the check of a signature against it."""

import base64
import binascii
import tempfile
from functools import cache
from pathlib import Path

from msgspec import Struct
from pysequoia import Cert, Policy, Sig, verify
from pysequoia.packet import HashAlgorithm, Packet, PacketPile, Tag

from rocmpack.formats.rpm.header import read_signed_header
from rocmpack.messages import DamagedError, RocmpackError

_DISTRUST = (
    "do not package it unless you know why; --key or ROCMPACK_KEY names another key to trust"
)


class Key(Struct, frozen=True):
    cert: Cert

    @property
    def fingerprint(self) -> str:
        return self.cert.fingerprint.upper()

    def check_rpm(self, rpm: Path, filename: str) -> None:
        """Version 4 rpms store a header signature as it is, and version 6 rpms in base64."""
        with rpm.open("rb") as file:
            signature, main = read_signed_header(file)
        try:
            decoded = list(map(base64.b64decode, signature.blobs("openpgp")))
        except binascii.Error as error:
            raise DamagedError("its signature is not base64") from error
        binary = signature.blobs("rsa") + signature.blobs("dsa")
        self.check(filename, main.raw, binary + decoded)

    def check(self, filename: str, header: bytes, signatures: list[bytes]) -> None:
        """`header` is what was signed: an rpm's header, or an apt repository's Release text."""
        if not signatures:
            raise not_signed(filename)
        packets = _signature_packets(filename, signatures)
        if any(self._verifies(header, packet) for packet in packets):
            return
        own = [packet for packet in packets if self._has_key(_issuer(packet))]
        if not own:
            message = f"{filename} is signed by the key {_issuer(packets[0])}"
            raise RocmpackError(f"{message}, not by {self.fingerprint}", _DISTRUST)
        if weak := _weak_hash(own[0]):
            message = f"{filename} is signed with {weak}, which is too weak to trust"
            hint = "use a release that is signed with SHA-2, or set unsigned = true in the source"
            raise RocmpackError(message, hint)
        message = f"the signature of {filename} by {self.fingerprint} is not valid"
        raise RocmpackError(message, _DISTRUST)

    def _has_key(self, issuer: str) -> bool:
        fingerprints = (packet.fingerprint for packet in PacketPile.from_bytes(bytes(self.cert)))
        return any(known.upper().endswith(issuer) for known in fingerprints if known)

    def _verifies(self, data: bytes, packet: Packet) -> bool:
        try:
            signature = Sig.from_bytes(bytes(packet))
            verify(bytes=data, store=lambda _: [self.cert], signature=signature, policy=_policy())
        except RuntimeError:
            from rocmpack.upstream.trust.extended_key import was_signed_before_extension

            return was_signed_before_extension(self.cert, data, packet)
        return True


def parse_key(data: bytes) -> Key:
    try:
        return Key(Cert.from_bytes(data, policy=_policy()))
    except RuntimeError as error:
        raise DamagedError("it is not one OpenPGP public key") from error


def not_signed(name: str) -> RocmpackError:
    hint = "if this repository really is unsigned, set unsigned = true in the recipe's source"
    return RocmpackError(f"{name} is not signed", hint)


def _signature_packets(filename: str, signatures: list[bytes]) -> list[Packet]:
    damaged = RocmpackError(f"{filename} has a damaged signature", _DISTRUST)
    packets: list[Packet] = []
    try:
        for signature in signatures:
            packets += PacketPile.from_bytes(signature)
    except RuntimeError as error:
        raise damaged from error
    if not packets or any(packet.tag != Tag.Signature for packet in packets):
        raise damaged
    return packets


def _issuer(signature: Packet) -> str:
    return (signature.issuer_fingerprint or signature.issuer_key_id or "unknown").upper()


def _weak_hash(signature: Packet) -> str:
    if signature.hash_algorithm == HashAlgorithm.SHA1:
        return "SHA-1"
    return "MD5" if signature.hash_algorithm == HashAlgorithm.MD5 else ""


@cache
def _policy() -> Policy:
    """Older copies of AMD's key certify themselves with SHA-1. That is safe, unlike in an rpm."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "policy.toml")
        path.write_text('[hash_algorithms]\nsha1.second_preimage_resistance = "always"\n')
        return Policy.from_sequoia_config_file(path)
