"""Set-up that the front and the workers share."""

import logging

from keepsight.allocator import keep_freed_memory


def configure_process(log_level: int) -> None:
    """Log to standard error, and reuse the memory of past frames."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("keepsight_server").setLevel(log_level)
    keep_freed_memory()
