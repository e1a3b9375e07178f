"""Set-up that the front and the workers share."""

import ctypes
import logging
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure_process(log_level: int) -> None:
    """Log to standard error, and have malloc reuse frame-sized blocks rather than fault them in afresh each time."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("keepsight_server").setLevel(log_level)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
