"""Reads and verifies a signed data item by the ANS-104 standard, with none of the code that signs them."""

from base64 import urlsafe_b64encode
from dataclasses import dataclass
from hashlib import sha256, sha384
from io import BytesIO

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa


@dataclass
class Item:
    id: str
    owner: str
    target: str
    tags: dict[str, str]
    data: str


def _text(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def _deep_hash(parts):
    digest = sha384(b"list%d" % len(parts)).digest()
    for part in parts:
        blob = sha384(sha384(b"blob%d" % len(part)).digest() + sha384(part).digest()).digest()
        digest = sha384(digest + blob).digest()
    return digest


def _avro_size(stream):
    number = shift = 0
    while True:
        [byte] = stream.read(1)
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number >> 1


def verified(raw):
    """Raises `InvalidSignature` unless the owner's key signed every field."""
    stream = BytesIO(raw)
    assert stream.read(2) == b"\1\0"
    signature, owner = stream.read(512), stream.read(512)
    target, anchor = (stream.read(32 * stream.read(1)[0]) for _ in range(2))
    count, size = (int.from_bytes(stream.read(8), "little") for _ in range(2))
    tags, data = stream.read(size), stream.read()
    key = rsa.RSAPublicNumbers(65537, int.from_bytes(owner)).public_key()
    signed = _deep_hash([b"dataitem", b"1", b"1", owner, target, anchor, tags, data])
    key.verify(
        signature, signed, padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.AUTO), hashes.SHA256()
    )
    stream = BytesIO(tags)
    assert _avro_size(stream) == count
    words = [stream.read(_avro_size(stream)).decode() for _ in range(2 * count)]
    ids = (_text(sha256(part).digest()) for part in (signature, owner))
    return Item(*ids, _text(target), dict(zip(words[::2], words[1::2], strict=True)), data.decode())
