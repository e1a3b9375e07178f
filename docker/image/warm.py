"""Runs the trackers while the image is built, so that compiled code is cached and bad weights fail the build."""

from keepsight_trackers import TRACKERS, configure
from keepsight_trackers.engine import Engine

for config in map(configure, TRACKERS):
    if not any(weights.on_request and not weights.local() for weights in config.options.weights):
        Engine().warm(config)
        print(config.name, "is warm")
