"""Set-up that the front and the workers share."""

import ctypes
import logging
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure_process(log_level: int) -> None:
    """Log to standard error, and have malloc reuse frame-sized blocks rather than fault them in afresh each time."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("keepsight_server").setLevel(log_level)
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def release_memory() -> None:
    """Give freed memory back to the system. By itself, malloc keeps whatever lies below a block still in use."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
