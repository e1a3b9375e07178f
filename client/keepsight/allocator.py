"""Memory for programs that handle a stream of frames."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Have malloc reuse frame-sized blocks, rather than return them to the system and fault them in afresh."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def release_memory() -> None:
    """Give freed memory back to the system. By itself, malloc keeps whatever lies below a block still in use."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
