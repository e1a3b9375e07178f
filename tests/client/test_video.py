from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import Box, KeepsightError, Observation, State, Velocity
from keepsight.drawing import COLOURS, draw_targets
from keepsight.scene import Scene
from keepsight.sources import Picture, open_source, timed
from keepsight.video import VideoWriter


def seen(box, state=State.TRACKING):
    return {1: Observation(Box(*box), state, 0.9, Velocity(0, 0), 0, 1.0)}


def write(path, pictures):
    with closing(VideoWriter(path)) as writer:
        for picture in pictures:
            writer.write(picture, {})
    with open_source(path) as source:
        return list(source.pictures)


def test_an_odd_sized_video_is_one_that_browsers_play(tmp_path):
    path, scene = tmp_path / "out.mp4", Scene(321, 181, frames=5)
    pictures = write(path, timed(scene))
    with av.open(str(path)) as container:
        [stream] = container.streams
        assert (stream.codec_context.name, stream.pix_fmt, stream.width, stream.height) == ("h264", "yuv420p", 322, 182)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    for picture, frame in zip(pictures, scene, strict=True):
        assert cv2.absdiff(picture.image[:181, :321], frame).mean() < 6


def test_frames_keep_their_times_through_gaps_and_a_change_of_size(tmp_path):
    times = [0, 40_000, 500_000, 540_000]
    images = [np.zeros((side, side, 3), np.uint8) for side in (64, 64, 128, 33)]
    pictures = write(tmp_path / "out.mp4", map(Picture, images, times))
    assert [(each.image.shape, each.time_us) for each in pictures] == [((64, 64, 3), time) for time in times]


def test_a_file_is_untouched_until_there_is_a_frame(tmp_path):
    (tmp_path / "out.mp4").write_text("older")
    VideoWriter(tmp_path / "out.mp4").close()
    assert (tmp_path / "out.mp4").read_text() == "older"


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "out.mp4").mkdir()
    with pytest.raises(KeepsightError, match=r"cannot write .*out\.mp4: Is a directory"):
        write(tmp_path / "out.mp4", timed(Scene(64, 64, frames=3)))


@pytest.mark.parametrize("state", State)
def test_a_box_is_drawn_in_its_states_colour(state):
    image = np.zeros((200, 200, 3), np.uint8)
    draw_targets(image, seen((50, 60, 40, 30), state))
    assert tuple(image[75, 50]) == tuple(image[90, 70]) == COLOURS[state]
    assert not image[65:85, 55:85].any()


@given(st.tuples(*[st.floats(-1e12, 1e12)] * 2, *[st.floats(0, 1e12)] * 2))
def test_a_target_anywhere_keeps_its_label_in_view(box):
    image = np.zeros((120, 160, 3), np.uint8)
    draw_targets(image, seen(box))
    assert (image == COLOURS[State.TRACKING]).all(2).sum() > 300
