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
    renewals = [packet.signature_created for packet in packets if packet.tag == Tag.Signature]
    if cert.is_revoked or made is None or made >= max(renewals, default=made):
        return False
    if signature.signature_type == SignatureType.Text:
        data = re.sub(rb"\r?\n", b"\r\n", data)
    elif signature.signature_type != SignatureType.Binary:
        return False
    keys = (key for key in _signing_keys(packets) if key.key_created and key.key_created <= made)
    return any(_is_made_by(key, signature, data) for key in keys)


def _signing_keys(packets: list[Packet]) -> Iterator[Packet]:
    """The primary key, and the subkeys that it binds for signing. Anyone can append a subkey."""
    primary = packets[0]
    yield primary
    for position, subkey in enumerate(packets):
        if subkey.tag != Tag.PublicSubkey:
            continue
        about = list(takewhile(lambda packet: packet.tag == Tag.Signature, packets[position + 1 :]))
        if any(packet.signature_type == SignatureType.SubkeyRevocation for packet in about):
            continue
        both = _as_signed(primary) + _as_signed(subkey)
        if any(_is_made_by(primary, binding, both) for binding in filter(_binds_signer, about)):
            yield subkey


def _binds_signer(signature: Packet) -> bool:
    is_binding = signature.signature_type == SignatureType.SubkeyBinding
    return is_binding and signature.key_flags is not None and signature.key_flags.signing


def _as_signed(key: Packet) -> bytes:
    return b"\x99" + len(key.body).to_bytes(2) + key.body


def _is_made_by(key: Packet, signature: Packet, data: bytes) -> bool:
    body = signature.body
    version, _, algorithm, hash_number = body[:4]
    key_version, key_algorithm = key.body[0], key.body[5]
    if (version, key_version) != (4, 4) or algorithm != key_algorithm or hash_number not in _HASHES:
        return False
    hashed_end = 6 + int.from_bytes(body[4:6])
    unhashed_end = hashed_end + 2 + int.from_bytes(body[hashed_end : hashed_end + 2])
    value = body[unhashed_end + 2 :]  # after two bytes of the digest
    message = data + body[:hashed_end] + b"\x04\xff" + hashed_end.to_bytes(4)
    check = {_RSA: _check_rsa, _EDDSA: _check_eddsa}.get(algorithm)
    if check is None:
        return False
    try:
        check(key.body[6:], value, message, _HASHES[hash_number])
    except (InvalidSignature, ValueError):
        return False
    return True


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
    ed25519.Ed25519PublicKey.from_public_bytes(point[1:]).verify(halves, digest.finalize())


def _numbers(data: bytes) -> Iterator[bytes]:
    """Each is preceded by its length in bits."""
    while data:
        end = 2 + (int.from_bytes(data[:2]) + 7) // 8
        yield data[2:end]
        data = data[end:]
