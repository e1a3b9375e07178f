"""The CPU time and memory of a server's processes, from Linux's /proc."""

import os
import time
from pathlib import Path


def workers(pid):
    """The process ids of a server's workers."""
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def cpu_seconds(*pids):
    """User and system time, over all threads."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # the id that clock_getcpuclockid gives


def memory_mb(pid):
    """Resident memory of a server's front and workers together."""
    pages = sum(int(Path(f"/proc/{each}/statm").read_text().split()[1]) for each in [pid, *workers(pid)])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6
