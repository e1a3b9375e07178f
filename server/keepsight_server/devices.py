"""Which workers a server runs. The front never loads torch, so it asks a child process about GPUs."""

import ctypes
import re
import subprocess
import sys

import cv2

from keepsight.errors import BadInputError


def plan_devices(device: str, cpu_workers: int | None) -> list[str]:
    """One device name for each worker. There is always a CPU worker, since some trackers run nowhere else."""
    gpus = _choose_gpus(device)
    # Unlike Python's, OpenCV's count of cores honours a container's CPU quota as well as affinity.
    return gpus + ["cpu"] * (cpu_workers or (1 if gpus else cv2.getNumberOfCPUs()))


def _choose_gpus(device: str) -> list[str]:
    if not re.fullmatch(r"auto|cpu|cuda|cuda:\d+(, *cuda:\d+)*", device):
        raise BadInputError(f"the device must be auto, cpu, cuda, or a list such as cuda:0,cuda:1; got {device!r}")
    if device == "cpu":
        return []
    present = [f"cuda:{index}" for index in range(_count_gpus())]
    if device == "auto":
        return present
    wanted = re.findall(r"cuda:\d+", device) or present
    if not wanted or not set(wanted) <= set(present):
        raise BadInputError(f"there is no device {device}: torch finds {len(present)} CUDA devices here")
    return wanted


def _count_gpus() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0  # no driver, so spare the second that torch takes to load
    probe = "import torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)"
    return int(subprocess.check_output([sys.executable, "-P", "-c", probe]))
