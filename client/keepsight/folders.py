"""Moved."""

from keepsight.sources.folders import footage_in, list_images, natural_key, read_image, videos_in

__all__ = ["footage_in", "list_images", "natural_key", "read_image", "videos_in"]
