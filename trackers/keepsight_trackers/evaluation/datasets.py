"""Finding sequences in the layouts of OTB, UAV123, GOT-10k and VOT, and videos beside their ground truth."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from keepsight.errors import BadInputError
from keepsight.sources.folders import footage_in, list_images, natural_key, videos_in
from keepsight_trackers.evaluation.sequence import Sequence
from keepsight_trackers.evaluation.truth import count_lines, read_lines

_TRUTH = r"(?:ground[_ -]?truth|gt)(?:_rect)?"
_TRUTH_FILE = re.compile(rf"{_TRUTH}(?:[._-](\d+))?\.(?:txt|csv)", re.IGNORECASE)
_TRUTH_BY_VIDEO = re.compile(rf"(.+?)([._-]{_TRUTH})?\.(txt|csv)", re.IGNORECASE)

# OTB's sequences with more images than boxes: by name and number of boxes, the first annotated image.
_OTB_PARTS = {("david", 471): 300, ("diving", 215): 1, ("football1", 74): 1, ("freeman3", 460): 1, ("freeman4", 283): 1}


def find_sequences(path: Path) -> list[Sequence]:
    """Every sequence in or under a folder, or the one of a video file. Raises `BadInputError` if there is none."""
    if not path.exists():
        raise BadInputError(f"{path} does not exist")
    root = Path(os.path.abspath(path))  # noqa: PTH100  a link keeps its own name
    if root.is_dir():
        found = list(_search(root, root, set()))
    else:
        found = [each for each in _in_folder(root.parent, root.parent) if each.footage == root]
    if not found:
        raise BadInputError(
            f"found no sequence in {path}: expected groundtruth_rect.txt or groundtruth.txt beside images or a video, "
            "NAME.txt beside NAME.mp4, or UAV123's anno and data_seq folders"
        )
    return _named_apart(found)


def _search(folder: Path, root: Path, visited: set[Path]) -> Iterator[Sequence]:
    """`visited` holds the folders above this one, since a link may lead back up."""
    if folder.resolve() in visited or not os.access(folder, os.R_OK | os.X_OK):
        return
    if (folder / "anno").is_dir() and (folder / "data_seq").is_dir():
        yield from _in_uav123(folder, root)
        return
    found = list(_in_folder(folder, root))
    yield from found
    for child in _entries(folder, folders=True):
        if all(child != each.footage for each in found):
            yield from _search(child, root, visited | {folder.resolve()})


def _entries(folder: Path, *, folders: bool) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir() == folders and not entry.name.startswith(".")]
    return [folder / name for name in sorted(names, key=natural_key)]


def _group(folder: Path, root: Path) -> str:
    return "/".join(folder.relative_to(root).parts) if folder.is_relative_to(root) else ""


def _in_folder(folder: Path, root: Path) -> Iterator[Sequence]:
    files = _entries(folder, folders=False)
    videos = videos_in(folder)
    truths = {path: match[1] for path in files if (match := _TRUTH_FILE.fullmatch(path.name))}
    for path, target in truths.items():
        if target and not count_lines(path):  # OTB's Human4 has an empty file for its first target
            continue
        name = f"{folder.name}-{target}" if target else folder.name
        yield Sequence(name, _group(folder.parent, root), path, footage_in(folder), _otb_first_image(name, path))
    if not truths:
        matches = [(match, path) for path in files if (match := _TRUTH_BY_VIDEO.fullmatch(path.name))]
        # Of several files for one video, NAME_gt.txt comes before NAME.txt, and that before NAME.csv.
        for match, path in sorted(matches, key=lambda pair: (not pair[0][2], pair[0][3].lower() == "csv")):
            if video := videos.pop(match[1].lower(), None):
                yield Sequence(video.stem, _group(folder, root), path, video)


def _otb_first_image(name: str, truth_file: Path) -> int | None:
    parts = {boxes: first for (known, boxes), first in _OTB_PARTS.items() if known == name.lower()}
    return parts.get(count_lines(truth_file)) if parts else None


def _in_uav123(folder: Path, root: Path) -> Iterator[Sequence]:
    """anno/SET/car1_2.txt annotates a part of data_seq/SET/car1. UAV20L's set uses UAV123's images."""
    config = " ".join(line for path in folder.glob("configSeqs*.m") for line in read_lines(path))
    firsts = {
        name: int(first) for name, first in re.findall(r"'name',\s*'(\w+)',\s*'path',.*?'startFrame',\s*(\d+)", config)
    }
    image_sets = [folder / "data_seq", *_entries(folder / "data_seq", folders=True)]
    for annotations in [folder / "anno", *_entries(folder / "anno", folders=True)]:
        if annotations.name == "att":
            continue
        places = sorted(image_sets, key=lambda place: place.name != annotations.name)
        group = _group(folder / annotations.relative_to(folder / "anno"), root)
        for path in _entries(annotations, folders=False):
            if path.suffix == ".txt":
                videos = [place / name for name in (path.stem, re.sub(r"_\d+$", "", path.stem)) for place in places]
                images = next(filter(Path.is_dir, videos), annotations)
                yield Sequence(path.stem, group, path, images, firsts.get(path.stem) or _first_of_part(path, images))


def _first_of_part(truth_file: Path, images: Path) -> int | None:
    """Each part of a video starts on the last one's last frame. That is believed only if they fill it exactly."""
    first = 1
    firsts: dict[Path, int] = {}
    while (part := truth_file.with_stem(f"{images.name}_{len(firsts) + 1}")).is_file():
        firsts[part] = first
        first += count_lines(part) - 1
    return firsts.get(truth_file) if firsts and first == len(list_images(images)) else None


def _named_apart(sequences: list[Sequence]) -> list[Sequence]:
    """Put its group before a name that occurs twice, and a number after it if results would still collide."""
    uses = Counter(each.name.lower() for each in sequences)
    taken: set[str] = set()
    named = []
    for each in sequences:
        base = (
            f"{each.group.replace('/', '-')}-{each.name}" if uses[each.name.lower()] > 1 and each.group else each.name
        )
        name, number = base, 1
        while taken & (files := {name.lower(), f"{name.lower()}_tracking"}):
            number += 1
            name = f"{base}-{number}"
        taken |= files
        named.append(replace(each, name=name))
    return named
