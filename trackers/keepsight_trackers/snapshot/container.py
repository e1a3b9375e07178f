"""A snapshot's bytes: a header, a JSON document, and the arrays that it describes, end to end."""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any

from keepsight.errors import BadInputError

VERSION = 1
"""Raise it whenever what any tracker saves changes, and keep reading the old one: see docs/snapshots.md."""
MAX_DOCUMENT_BYTES = 64 << 20

_MAGIC = b"KEEPSNAP"
_HEADER = struct.Struct("<8sIII")
"""The magic, the version, the document's length, and the CRC-32 of all that follows."""


class SnapshotError(BadInputError):
    """A snapshot is damaged, is of an unknown version, or does not fit its tracker."""


def pack(document: object, arrays: Sequence[memoryview]) -> bytes:
    """The bytes of a snapshot."""
    text = json.dumps(document, separators=(",", ":")).encode()
    checksum = zlib.crc32(text)
    for array in arrays:
        checksum = zlib.crc32(array, checksum)
    return b"".join([_HEADER.pack(_MAGIC, VERSION, len(text), checksum), text, *arrays])


def unpack(data: bytes) -> tuple[Any, int]:
    """The document, and where in `data` the arrays begin."""
    if not isinstance(data, bytes):
        raise SnapshotError(f"a snapshot is bytes; got {type(data).__name__}")
    if not data.startswith(_MAGIC) or len(data) < _HEADER.size:
        raise SnapshotError("this is not a keepsight snapshot")
    _, version, length, checksum = _HEADER.unpack_from(data)
    if version != VERSION:
        raise SnapshotError(f"the snapshot has format version {version}, and this release reads version {VERSION}")
    if length > MAX_DOCUMENT_BYTES:
        raise SnapshotError(f"a snapshot's document can have at most {MAX_DOCUMENT_BYTES} bytes; got {length}")
    end = _HEADER.size + length
    if zlib.crc32(memoryview(data)[_HEADER.size :]) != checksum or end > len(data):
        raise SnapshotError("the snapshot is damaged or cut short: its checksum is wrong")
    return json.loads(data[_HEADER.size : end]), end
