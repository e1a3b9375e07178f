"""H.264 and H.265 as a downlink carries them, to be forwarded without decoding."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from keepsight.errors import BadFrameError

Codec = Literal["h264", "h265"]

MAX_UNITS = 2048
"""NAL units in one packet. The highest levels allow a picture 600 slices."""

_START_CODE = re.compile(b"\0\0\1")


class _Syntax(NamedTuple):
    """Where a NAL unit's header has its type, and what the types mean."""

    header_bytes: int
    shift: int
    mask: int
    slices: range
    key_slices: range
    sequence_header: int


_SYNTAX = {
    "h264": _Syntax(1, 0, 0x1F, range(1, 6), range(5, 6), 7),
    "h265": _Syntax(2, 1, 0x3F, range(32), range(16, 24), 33),
}


@dataclass(frozen=True)
class Packet:
    """One picture of a video stream, in Annex B form. Raises `BadFrameError` for anything else.

    A stream with B-frames is answered a few pictures late. At its end, each empty packet brings out one of those.
    """

    data: bytes = field(repr=False)
    codec: Codec

    def __post_init__(self) -> None:
        if self.codec not in _SYNTAX:
            raise BadFrameError(f"a packet's codec must be {' or '.join(_SYNTAX)}; got {self.codec!r}")
        try:
            object.__setattr__(self, "data", self.data if type(self.data) is bytes else memoryview(self.data).tobytes())
        except TypeError:
            raise BadFrameError(f"a packet's data must be bytes; got {type(self.data).__name__}") from None
        if self.data and not self.data.startswith((b"\0\0\1", b"\0\0\0\1")):
            advice = "MP4 and Matroska need FFmpeg's mp4toannexb filter, which open_source(packets=True) applies"
            raise BadFrameError(f"a packet must begin with an Annex B start code; {advice}")
        # Interlaced H.264 codes a picture as two fields.
        if len(self._units) > MAX_UNITS or self._pictures > (2 if self.codec == "h264" else 1):
            raise BadFrameError("a packet must hold one picture; split the stream with a parser, such as PyAV's")

    @property
    def key(self) -> bool:
        """Whether decoding can start here. A stream with intra refresh marks such places with its parameter sets."""
        syntax = _SYNTAX[self.codec]
        return any(kind in syntax.key_slices or kind == syntax.sequence_header for kind, _ in self._units)

    @property
    def has_picture(self) -> bool:
        """False for a packet of headers alone."""
        return any(kind in _SYNTAX[self.codec].slices for kind, _ in self._units)

    @property
    def _pictures(self) -> int:
        """In both codecs, the first bit after the header is set in a picture's first slice."""
        syntax = _SYNTAX[self.codec]
        firsts = (start + 3 + syntax.header_bytes for kind, start in self._units if kind in syntax.slices)
        return sum(self.data[first : first + 1] >= b"\x80" for first in firsts)

    @cached_property
    def _units(self) -> list[tuple[int, int]]:
        """Each NAL unit's type, and where its start code is."""
        syntax, codes = _SYNTAX[self.codec], _START_CODE.finditer(self.data, 0, len(self.data) - 1)
        return [(self.data[at.end()] >> syntax.shift & syntax.mask, at.start()) for at in islice(codes, MAX_UNITS + 1)]
