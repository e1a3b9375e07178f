import numpy as np
import pytest

from keepsight.errors import BadInputError
from keepsight_trackers.evaluation import find_sequences
from tests.footage import scene_frames, write_images, write_truth, write_video


def images(folder, count):
    """Each image's pixels spell its number."""
    numbered = [np.full((2, 2, 3), (*divmod(number, 256), 0), np.uint8) for number in range(1, count + 1)]
    write_images(folder, numbered)


def truth(path, count):
    write_truth(path, [(1, 1, 5, 5)] * count)


def numbers(sequence):
    return [256 * int(frame[0, 0, 0]) + int(frame[0, 0, 1]) for frame in sequence.frames()]


def found(folder):
    return {(each.group, each.name): numbers(each) for each in find_sequences(folder)}


def test_otb_got10k_and_vot_in_one_tree(tmp_path):
    for folder in ("otb/Jogging/img", "otb/Human4/img", "got/val/GOT_1", "vot/bag/color"):
        images(tmp_path / folder, 2)
    for name in ("Jogging/groundtruth_rect.1.txt", "Jogging/groundtruth_rect.2.txt", "Human4/groundtruth_rect.2.txt"):
        truth(tmp_path / "otb" / name, 2)
    (tmp_path / "otb/Human4/groundtruth_rect.1.txt").touch()
    truth(tmp_path / "got/val/GOT_1/groundtruth.txt", 2)
    truth(tmp_path / "vot/bag/GroundTruth.TXT", 2)
    (tmp_path / "vot/loop").symlink_to(tmp_path)
    names = [("got/val", "GOT_1"), ("otb", "Human4-2"), ("otb", "Jogging-1"), ("otb", "Jogging-2"), ("vot", "bag")]
    assert found(tmp_path) == {name: [1, 2] for name in names}
    assert found(tmp_path / "vot/bag") == {("", "bag"): [1, 2]}


@pytest.mark.parametrize(("name", "count", "first", "last"), [("David", 770, 300, 770), ("Football1", 81, 1, 74)])
def test_otbs_partly_annotated_sequences(tmp_path, name, count, first, last):
    images(tmp_path / name / "img", count)
    truth(tmp_path / name / "groundtruth_rect.txt", last - first + 1)
    assert found(tmp_path) == {("", name): list(range(first, last + 1))}


def test_uav123_parts_follow_on_from_each_other(tmp_path):
    images(tmp_path / "data_seq/UAV123/car1", 5)
    images(tmp_path / "data_seq/UAV123/car1_s", 2)
    for name, count in {"UAV123/car1_1": 2, "UAV123/car1_2": 4, "UAV123/car1_s": 2, "UAV20L/car1": 5}.items():
        truth(tmp_path / f"anno/{name}.txt", count)
    truth(tmp_path / "anno/UAV123/att/car1_1.txt", 1)
    assert found(tmp_path) == {
        ("UAV123", "car1_1"): [1, 2],
        ("UAV123", "car1_2"): [2, 3, 4, 5],
        ("UAV123", "car1_s"): [1, 2],
        ("UAV20L", "car1"): [1, 2, 3, 4, 5],
    }


def test_uav123_parts_with_gaps_need_the_benchmarks_list(tmp_path):
    images(tmp_path / "data_seq/UAV123/bird1", 9)
    truth(tmp_path / "anno/UAV123/bird1_1.txt", 2)
    truth(tmp_path / "anno/UAV123/bird1_2.txt", 3)
    with pytest.raises(BadInputError, match=r"3 boxes .* 9 frames.*configSeqs"):
        find_sequences(tmp_path)[1].frames()
    entry = r"struct('name','bird1_{}','path','D:\data (1)\bird1\','startFrame',{},'endFrame',{},'nz',6),..."
    (tmp_path / "configSeqs.m").write_text(f"{entry.format(1, 1, 2)}\n{entry.format(2, 7, 9)}")
    assert found(tmp_path) == {("UAV123", "bird1_1"): [1, 2], ("UAV123", "bird1_2"): [7, 8, 9]}


def test_videos_beside_their_ground_truth(tmp_path):
    for video, annotation in {"a.mp4": "a.txt", "b.MOV": "b_gt.csv", "c/flight.mkv": "c/groundtruth.txt"}.items():
        write_video(tmp_path / video, scene_frames()[:3])
        truth(tmp_path / annotation, 3)
    (tmp_path / "b.txt").write_text("notes")
    lengths = {each.name: len(list(each.frames())) for each in find_sequences(tmp_path)}
    assert lengths == {"a": 3, "b": 3, "c": 3}
    assert [each.name for each in find_sequences(tmp_path / "b.MOV")] == ["b"]


def test_names_never_share_a_results_file(tmp_path):
    for folder in ("day/car", "night/Car", "day-car", "x", "x_tracking"):
        truth(tmp_path / folder / "groundtruth.txt", 1)
    assert [each.name for each in find_sequences(tmp_path)] == [
        "day-car",
        "day-car-2",
        "night-Car",
        "x",
        "x_tracking-2",
    ]


@pytest.mark.parametrize("boxes", [2, 4])
@pytest.mark.parametrize("kind", ["images", "video"])
def test_frames_and_boxes_must_be_as_many(tmp_path, kind, boxes):
    if kind == "video":
        write_video(tmp_path / "video.mp4", scene_frames()[:3])
    else:
        images(tmp_path / "img", 3)
    truth(tmp_path / "groundtruth_rect.txt", boxes)
    with pytest.raises(BadInputError, match=f"{boxes} boxes .* 3 frames"):
        list(find_sequences(tmp_path)[0].frames())


def test_a_folder_without_sequences_says_what_was_expected(tmp_path):
    with pytest.raises(BadInputError, match=r"groundtruth_rect\.txt"):
        find_sequences(tmp_path)


def test_the_real_footage(shared):
    sequences = find_sequences(shared / "footage")
    assert sum(len(each.truth) for each in sequences if each.group == "ground") == 17_368
    assert sum(len(each.truth) for each in sequences if each.group == "aerial") == 5_241
    [bag] = find_sequences(shared / "reference/vot")
    assert len(bag.truth) == sum(1 for _ in bag.frames()) == 196
