"""From a stream's bytes to a request, at a cost in step with what a real request holds."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from google.protobuf.message import DecodeError

from keepsight.errors import BadInputError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.limits import MAX_FIELDS

COUNTED_BYTES = 1 << 20
"""A shorter message is quick to parse whatever it holds."""
_VARINT, _LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def parse_request(data: bytes) -> pb.TrackRequest:
    """Raises `BadInputError`. Fields are counted first, since millions of empty ones would take gigabytes."""
    try:
        if len(data) > COUNTED_BYTES:
            fields = _fields(memoryview(data), pb.TrackRequest.DESCRIPTOR)
            if any(islice(fields, MAX_FIELDS, None)):
                raise BadInputError(f"there can be at most {MAX_FIELDS:,} fields in a request")
        return pb.TrackRequest.FromString(data)
    except DecodeError:
        raise BadInputError("a message is not a TrackRequest") from None


def _fields(data: memoryview, descriptor: Any) -> Iterator[bool]:
    """True for each field, at any depth. protobuf's own parser cannot be told to stop."""
    while data:
        yield True
        tag, data = _varint(data)
        if tag & 7 == _VARINT:
            _, data = _varint(data)
        elif tag & 7 == _LENGTH:
            length, data = _varint(data)
            field = descriptor.fields_by_number.get(tag >> 3) if tag < 1 << 32 else None
            if field and field.message_type:
                yield from _fields(data[:length], field.message_type)
            data = data[length:]
        elif tag & 7 in _FIXED_BYTES:
            data = data[_FIXED_BYTES[tag & 7] :]
        else:
            raise DecodeError


def _varint(data: memoryview) -> tuple[int, memoryview]:
    value = 0
    for index, byte in enumerate(data[:10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, data[index + 1 :]
    raise DecodeError
