"""From a stream's bytes to a request, at a cost in step with what a real request holds."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from keepsight.errors import BadInputError
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.limits import MAX_FIELDS

COUNTED_BYTES = 1 << 20
"""A shorter message is quick to parse whatever it holds."""
_VARINT, _LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_PIXELS = pb.RawImage.DESCRIPTOR.fields_by_name["data"]
_AROUND_PIXELS = pb.StartTargets.DESCRIPTOR, pb.Frame.DESCRIPTOR, pb.RawImage.DESCRIPTOR


class _Field(NamedTuple):
    whole: memoryview
    descriptor: Any
    """Only for a known field that has a length."""
    value: memoryview


def parse_request(data: bytes) -> tuple[pb.TrackRequest, memoryview | None]:
    """The request and, if it is large, its raw frame's data apart from it. Raises `BadInputError`.

    protobuf would copy that data twice. Nor can it be told to stop, and millions of empty fields would take gigabytes.
    """
    try:
        if len(data) <= COUNTED_BYTES:
            return pb.TrackRequest.FromString(data), None
        request, view = pb.TrackRequest(), memoryview(data)
        if any(islice(_at_any_depth(view, request.DESCRIPTOR), MAX_FIELDS, None)):
            raise BadInputError(f"there can be at most {MAX_FIELDS:,} fields in a request")
        return request, _merge_all_but_pixels(request, view)
    except DecodeError:
        raise BadInputError("a message is not a TrackRequest") from None


def _merge_all_but_pixels(message: Any, data: memoryview) -> memoryview | None:
    pixels = None
    for whole, field, value in _fields(data, message.DESCRIPTOR):
        if field is _PIXELS:
            pixels = value
        elif field and field.message_type in _AROUND_PIXELS:
            getattr(message, field.name).SetInParent()
            pixels = _merge_all_but_pixels(getattr(message, field.name), value) or pixels
        else:
            message.MergeFromString(bytes(whole))
    return pixels


def _at_any_depth(data: memoryview, descriptor: Any) -> Iterator[_Field]:
    for field in _fields(data, descriptor):
        yield field
        if field.descriptor and field.descriptor.message_type:
            yield from _at_any_depth(field.value, field.descriptor.message_type)


def _fields(data: memoryview, descriptor: Any) -> Iterator[_Field]:
    while data:
        tag, rest = _varint(data)
        known = None
        if tag & 7 == _VARINT:
            length, rest = 0, _varint(rest)[1]
        elif tag & 7 == _LENGTH:
            length, rest = _varint(rest)
            known = descriptor.fields_by_number.get(tag >> 3) if tag < 1 << 32 else None
        elif tag & 7 in _FIXED_BYTES:
            length = _FIXED_BYTES[tag & 7]
        else:
            raise DecodeError
        if length > len(rest):
            raise DecodeError
        yield _Field(data[: len(data) - len(rest) + length], known, rest[:length])
        data = rest[length:]


def _varint(data: memoryview) -> tuple[int, memoryview]:
    value = 0
    for index, byte in enumerate(data[:10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, data[index + 1 :]
    raise DecodeError
