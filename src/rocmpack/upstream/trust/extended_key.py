"""Signatures from before a key's life was extended.

AMD extends its keys and publishes only the newest self-signatures. Sequoia judges a key as of a
signature's date, finds nothing that made it valid then, and so refuses whatever was signed before
the last extension. rpm and GnuPG accept that, so it is checked here (RFC 9580, section 5.2).
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa
from pysequoia import Cert
from pysequoia.packet import Packet, PacketPile, SignatureType, Tag

_RSA = 1
_EDDSA = 22
_MIN_RSA_BITS = 2048
_HASHES = {8: hashes.SHA256(), 9: hashes.SHA384(), 10: hashes.SHA512()}


def was_signed_before_extension(cert: Cert, data: bytes, signature: Packet) -> bool:
    packets = list(PacketPile.from_bytes(bytes(cert)))
    made = signature.signature_created
    if cert.is_revoked or made is None:
        return False
    renewals = [packet.signature_created for packet in packets if _is_signature(packet)]
    if made >= max(renewals, default=made):
        return False

    if signature.signature_type == SignatureType.Text:
        data = re.sub(rb"\r?\n", b"\r\n", data)
    elif signature.signature_type != SignatureType.Binary:
        return False
    for key in _signing_keys(packets):
        existed = key.key_created and key.key_created <= made
        if existed and _is_made_by(key, signature, data):
            return True
    return False


def _signing_keys(packets: list[Packet]) -> Iterator[Packet]:
    """The primary key, and the subkeys that it binds for signing. Anyone can append a subkey."""
    primary = packets[0]
    yield primary
    for position, subkey in enumerate(packets):
        if subkey.tag == Tag.PublicSubkey:
            following = packets[position + 1 :]
            signatures = list(takewhile(_is_signature, following))
            if _may_sign(subkey, primary, signatures):
                yield subkey


def _may_sign(subkey: Packet, primary: Packet, signatures: list[Packet]) -> bool:
    kinds = [signature.signature_type for signature in signatures]
    if SignatureType.SubkeyRevocation in kinds:
        return False
    both = _as_signed(primary) + _as_signed(subkey)
    for signature in signatures:
        if _binds_signer(signature) and _is_made_by(primary, signature, both):
            return True
    return False


def _is_signature(packet: Packet) -> bool:
    return packet.tag == Tag.Signature


def _binds_signer(signature: Packet) -> bool:
    if signature.signature_type != SignatureType.SubkeyBinding:
        return False
    flags = signature.key_flags
    return flags is not None and flags.signing


def _as_signed(key: Packet) -> bytes:
    return b"\x99" + len(key.body).to_bytes(2) + key.body


def _is_made_by(key: Packet, signature: Packet, data: bytes) -> bool:
    body = signature.body
    version, _, algorithm, hash_number = body[:4]
    key_version = key.body[0]
    key_algorithm = key.body[5]
    if version != 4 or key_version != 4:
        return False
    if algorithm != key_algorithm or algorithm not in (_RSA, _EDDSA):
        return False
    if hash_number not in _HASHES:
        return False

    hashed_end = _end_of_subpackets(body, 4)
    unhashed_end = _end_of_subpackets(body, hashed_end)
    value = body[unhashed_end + 2 :]  # after two bytes of the digest
    trailer = b"\x04\xff" + hashed_end.to_bytes(4)
    message = data + body[:hashed_end] + trailer
    check = _check_rsa if algorithm == _RSA else _check_eddsa
    try:
        check(key.body[6:], value, message, _HASHES[hash_number])
    except (InvalidSignature, ValueError):
        return False
    return True


def _end_of_subpackets(body: bytes, start: int) -> int:
    """They are preceded by their length."""
    first = start + 2
    return first + int.from_bytes(body[start:first])


def _check_rsa(key: bytes, value: bytes, message: bytes, algorithm: hashes.HashAlgorithm) -> None:
    modulus, exponent = map(int.from_bytes, _numbers(key))
    [number] = _numbers(value)
    public = rsa.RSAPublicNumbers(exponent, modulus).public_key()
    if public.key_size < _MIN_RSA_BITS:
        raise InvalidSignature
    padded = number.rjust((public.key_size + 7) // 8, b"\0")
    public.verify(padded, message, padding.PKCS1v15(), algorithm)


def _check_eddsa(key: bytes, value: bytes, message: bytes, algorithm: hashes.HashAlgorithm) -> None:
    [point] = _numbers(key[1 + key[0] :])  # after the curve's name
    halves = b"".join(number.rjust(32, b"\0") for number in _numbers(value))
    digest = hashes.Hash(algorithm)
    digest.update(message)
    public = ed25519.Ed25519PublicKey.from_public_bytes(point[1:])
    public.verify(halves, digest.finalize())


def _numbers(data: bytes) -> Iterator[bytes]:
    """Each is preceded by its length in bits."""
    while data:
        bits = int.from_bytes(data[:2])
        end = 2 + (bits + 7) // 8
        yield data[2:end]
        data = data[end:]
