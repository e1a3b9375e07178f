"""Many runs at once, a process to a core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from multiprocessing.sharedctypes import Synchronized
from typing import Any, NamedTuple

import cv2

from keepsight.allocator import keep_freed_memory
from keepsight.errors import BadInputError, BadOptionError, KeepsightError
from keepsight_trackers.evaluation.corruption import Corruption
from keepsight_trackers.evaluation.runs import Run, run
from keepsight_trackers.evaluation.sequence import Sequence
from keepsight_trackers.registry import Config

_CANCELLED = -1
_frames_done: "Synchronized[int]"
"""Shared by a pool's processes. The parent sets it to `_CANCELLED` to stop them."""


class Job(NamedTuple):
    """One run to make."""

    sequence: Sequence
    config: Config
    corruption: Corruption | None = None


def run_all(
    jobs: Iterable[Job],
    *,
    processes: int | None = None,
    server: str | None = None,
    access: Mapping[str, Any] | None = None,
    device: str = "cpu",
    on_progress: Callable[[int], None] = lambda frames: None,
) -> Generator[tuple[Job, Run | Exception], None, None]:
    """Each job as it ends, with its run or with what went wrong in it. A fault that all would share is raised.

    The processes are spawned, so a script must call this under `if __name__ == "__main__"`.
    """
    context = multiprocessing.get_context("spawn")
    frames_done = context.Value("q", 0)
    pool = ProcessPoolExecutor(processes or cv2.getNumberOfCPUs(), context, _prepare, (frames_done,))
    try:
        # Longest first, so that no core is left to finish a long one alone.
        ordered = sorted(jobs, key=lambda job: -job.sequence.estimated_length)
        with _deaf_to_ctrl_c():
            waiting = {pool.submit(_work, job, server=server, access=access, device=device): job for job in ordered}
        while waiting:
            ended, _ = wait(waiting, 0.1, FIRST_COMPLETED)
            on_progress(frames_done.value)
            for future in ended:
                yield waiting.pop(future), _outcome(future)
    finally:
        frames_done.value = _CANCELLED
        pool.shutdown(cancel_futures=True)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started in the block never see Ctrl-C, and are stopped in good order by their parent."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _outcome(future: Future[Run]) -> Run | Exception:
    try:
        return future.result()
    except KeepsightError as error:
        if isinstance(error, BadInputError) and not isinstance(error, BadOptionError):
            return error
        raise
    except Exception as error:
        return error


def _prepare(frames_done: "Synchronized[int]") -> None:
    global _frames_done
    _frames_done = frames_done
    threading.Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()
    keep_freed_memory()
    cv2.setNumThreads(1)


def _end_with(parent: BaseProcess) -> None:
    """A pool's processes would wait for ever on a parent that was killed."""
    parent.join()
    os._exit(1)


def _work(job: Job, **where: Any) -> Run:
    return run(job.sequence, job.config, corruption=job.corruption, on_frame=_count_frame, **where)


def _count_frame() -> None:
    with _frames_done.get_lock():
        if _frames_done.value == _CANCELLED:
            raise KeepsightError("the evaluation was stopped")
        _frames_done.value += 1
