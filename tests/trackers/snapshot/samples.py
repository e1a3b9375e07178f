"""The stored snapshots and layouts. `make samples` remakes those of the present version: see docs/snapshots.md."""

import hashlib
import json
import lzma
from pathlib import Path

from benchmarks.untrained import untrained_weights
from keepsight.scene import Scene
from keepsight_trackers import TRACKERS, configure, snapshot
from keepsight_trackers.engine import Engine
from keepsight_trackers.frame import Frame
from keepsight_trackers.snapshot.container import unpack

STORED = Path(__file__).with_name("stored")
PRESENT = STORED / f"v{snapshot.VERSION}"
SCENE = Scene(480, 270, frames=12)
SAVED_AFTER = 5
SMALL_OPTIONS = {
    "kcf": {},
    "semiboost": {"selectors": 48, "pool": 6, "prior_selectors": 64, "particles": 160},
}


def frame(index):
    return Frame(SCENE.frame(index), index * 33_333)


def describe(name):
    """What a new target of this tracker saves: a digest of its layout, and the bytes of its arrays."""
    engine, config = Engine(), configure(name)
    data = snapshot.save(engine, config, {1: engine.start(config, frame(0), SCENE.box(0))})
    layout = json.dumps(snapshot.layout(engine, config), sort_keys=True, default=sorted)
    return f"{hashlib.sha256(layout.encode()).hexdigest()[:16]}, {len(data) - unpack(data)[1]:,} bytes"


def remake():
    PRESENT.mkdir(parents=True, exist_ok=True)
    engine = Engine()
    for name, options in SMALL_OPTIONS.items():
        config = configure(name, options)
        track = engine.start(config, frame(0), SCENE.box(0))
        for index in range(1, SAVED_AFTER + 1):
            engine.locate([(track, frame(index))])
        (PRESENT / f"{name}.xz").write_bytes(lzma.compress(snapshot.save(engine, config, {1: track})))
    with untrained_weights():
        layouts = {name: describe(name) for name in TRACKERS}
    (PRESENT / "layouts.json").write_text(json.dumps(layouts, indent=2) + "\n")


if __name__ == "__main__":
    remake()
