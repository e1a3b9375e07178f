"""Live cameras that follow the demo scene's car through a cluster, and remember every result."""

import functools
import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from keepsight import State
from keepsight.scene import Scene
from tests.serving import encode, eventually
from tests.trackers.tracking import iou

COUNT = 8
SCENE = Scene(480, 270, frames=12)
LONGEST_S = 600


@functools.cache
def _jpegs():
    return [encode(frame) for frame in SCENE]


def _place(count):
    """The scene plays forwards and backwards, so that it never jumps."""
    last = len(SCENE) - 1
    return abs((count + last) % (2 * last) - last)


class Camera:
    def __init__(self, client, tracker, fps, phase):
        self.session = client.session(tracker, live=True)
        self.results, self.times = [], []
        self._step_us, self._phase = round(1e6 / fps), phase
        self._target = self._select(self.session)

    def run(self, stopped):
        for result in self.session.stream(self._frames(stopped)):
            self.times.append(time.monotonic())
            self.results.append(result)

    def on_target(self, result):
        seen = result.targets[self._target.id]
        truth = SCENE.box(_place(self._phase + result.capture_time_us // self._step_us))
        return seen.state is State.TRACKING and iou(seen.box, truth) > 0.5

    def undisturbed(self, client):
        """What a session that met no fault finds in the frames that this one had answered."""
        with client.session(self.session.tracker) as session:
            self._select(session)
            return [each.targets for each in session.stream((r.frame, r.capture_time_us) for r in self.results)]

    def _select(self, session):
        place = _place(self._phase)
        return session.add_target(_jpegs()[place], SCENE.box(place), 0)

    def _frames(self, stopped):
        began = time.monotonic()
        for count in itertools.count(1):
            time_us = count * self._step_us
            if time_us > LONGEST_S * 1e6 or stopped.wait(began + time_us / 1e6 - time.monotonic()):
                return
            yield _jpegs()[_place(self._phase + count)], time_us


class Cameras(ExitStack):
    """Each has its own connection. They are all tracking on entry, and their sessions are closed on exit."""

    def __init__(self, cluster, fps=5):
        super().__init__()
        stopped = threading.Event()
        with ExitStack() as parts:
            clients = [parts.enter_context(cluster.client()) for _ in range(COUNT)]
            self.all = [Camera(client, cluster.tracker, fps, phase) for phase, client in enumerate(clients)]
            threads = parts.enter_context(ThreadPoolExecutor(COUNT))
            parts.callback(stopped.set)
            self._runs = [threads.submit(camera.run, stopped) for camera in self.all]
            self.go_on()
            self.push(parts.pop_all())

    def go_on(self, results=3):
        """Wait until every camera has had some more results, and check that each is then on its target."""
        goals = [len(camera.results) + results for camera in self.all]

        def reached():
            assert not [run.result() for run in self._runs if run.done()]
            return all(len(camera.results) >= goal for camera, goal in zip(self.all, goals, strict=True))

        eventually(reached)
        assert all(camera.on_target(camera.results[-1]) for camera in self.all)

    def recoveries(self):
        return sum((camera.session.recoveries for camera in self.all), Counter())

    def errors(self):
        return [result.error for camera in self.all for result in camera.results if result.error]
