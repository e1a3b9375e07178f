"""What a configuration's tracks look like, found by running two through every state."""

from collections import defaultdict

import numpy as np

from keepsight.values import DEFAULT_FRAME_US, Box
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.registry import Config
from keepsight_trackers.snapshot.graph import Layout, Writer
from keepsight_trackers.supervisor import Track

REMEMBERED = 256
"""Clients choose the options, so only this many layouts are kept."""
_LONG_ENOUGH_TO_LOSE_US = 10_000_000
_layouts: dict[Config, Layout] = {}


def layout(engine: Engine, config: Config) -> Layout:
    """The layout that a snapshot of this configuration must have. The first call takes a few target starts' time."""
    if config not in _layouts:
        _layouts[config] = rehearse(engine, config)
        if len(_layouts) > REMEMBERED:
            del _layouts[next(iter(_layouts))]
    return _layouts[config]


def rehearse(engine: Engine, config: Config) -> Layout:
    """All that is seen in a target that is followed, hidden, lost and shown again, and in one with no features."""
    seen: dict[str, set[str]] = defaultdict(set)

    def note(track: Track) -> None:
        engine.learn([track])
        writer = Writer(track.algorithm)
        writer.write(track)
        for site, kinds in writer.layout.items():
            seen[site] |= kinds

    textured = np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8)
    blank = np.zeros((72, 128), np.uint8)
    hidden = [(blank, DEFAULT_FRAME_US), (blank, _LONG_ENOUGH_TO_LOSE_US)]
    shown = [(textured, DEFAULT_FRAME_US)] * 2
    for first, box, later in (
        (textured, Box(32, 32, 32, 32), shown + hidden + shown),
        (blank, Box(50, 20, 9, 20), hidden),
    ):
        time_us = 0
        note(track := engine.start(config, Frame(first, time_us), box))
        for picture, step_us in later:
            time_us += step_us
            engine.locate([(track, Frame(picture, time_us))])
            note(track)
    return dict(seen)
