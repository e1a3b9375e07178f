"""Folders of images, and where a sequence's folder keeps its frames."""

import re
from pathlib import Path

from keepsight.errors import BadFrameError
from keepsight.image_files import JPEG, PNG, decode_file, decode_with_opencv
from keepsight.images import Array, RawImage

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".avi", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
IMAGE_FOLDERS = ("img", "imgs", "images", "color", "frames")


def natural_key(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2.jpg before 10.jpg."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d*)(\D*)", name.lower())]


def list_images(folder: Path) -> list[Path]:
    """The folder's images in natural order, hidden ones left out."""
    images = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    return sorted(images, key=lambda path: (natural_key(path.stem), path.name))


def videos_in(folder: Path) -> dict[str, Path]:
    """The folder's video files by their lower-case stems, hidden ones left out."""
    videos = (path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES and path.name[0] != ".")
    return {path.stem.lower(): path for path in sorted(videos) if not path.is_dir()}


def footage_in(folder: Path) -> Path:
    """Where a sequence's folder keeps its frames: in a folder such as img, in a video, or else in itself."""
    for child in sorted(folder.iterdir()):
        if child.name.lower() in IMAGE_FOLDERS and child.is_dir():
            return child
    videos = videos_in(folder)
    if len(videos) == 1:
        return next(iter(videos.values()))
    return videos.get("video") or videos.get(folder.name.lower()) or folder


def footage_of(source: Path) -> Path:
    """What is read for a source on disk: itself, unless it is a folder with no images of its own."""
    return footage_in(source) if source.is_dir() and not list_images(source) else source


def read_image(path: Path) -> Array:
    """An image file as a viewer shows it: BGR or, if it has 16 bits, as it is. Raises `BadFrameError`."""
    data = path.read_bytes()
    try:
        image = RawImage(decode_file(data) if data.startswith((JPEG, PNG)) else decode_with_opencv(data))
    except BadFrameError as error:
        raise BadFrameError(f"cannot read {path}: {error}") from None
    return image.planes[0] if image.is_16_bit else image.to_bgr()
