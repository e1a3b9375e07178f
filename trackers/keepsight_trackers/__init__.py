"""keepsight's trackers, without a server. Importing this does not load torch; creating a tracker does."""

from keepsight_trackers.registry import DEFAULT_TRACKER, TRACKERS, Config, configure
from keepsight_trackers.tracker import Tracker, create

__all__ = ["DEFAULT_TRACKER", "TRACKERS", "Config", "Tracker", "configure", "create"]
