"""The supervisor: for any algorithm, where to look, how far to trust the answer, and how to find a target again."""

from keepsight_trackers.supervisor.track import Looks, Track

__all__ = ["Looks", "Track"]
