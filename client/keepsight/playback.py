"""Moved."""

from keepsight.sources import Picture

__all__ = ["Picture"]
