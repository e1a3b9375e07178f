"""Runs every tracker while the image is built, so that compiled code is cached and bad weights fail the build."""

from keepsight_trackers import TRACKERS, configure
from keepsight_trackers.engine import Engine

for name in TRACKERS:
    Engine().warm(configure(name))
    print(name, "is warm")
