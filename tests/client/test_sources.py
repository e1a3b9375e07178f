import socket
import struct
import threading
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pytest

from keepsight import BadFrameError, Packet, SourceError
from keepsight.sources import open_source
from tests.footage import scene_frames, write_images, write_video

B_FRAMES = {"preset": "superfast", "x264-params": "bframes=2:b-adapt=0"}


def read(name, **options):
    with open_source(name, **options) as source:
        return list(source.pictures)


def test_a_video_gives_every_frame_with_its_time(tmp_path):
    with open_source(write_video(tmp_path / "clip.mp4", scene_frames(), rate=10)) as source:
        pictures = list(source.pictures)
    assert (source.count, source.live) == (20, False)
    assert [picture.time_us for picture in pictures] == list(range(0, 2_000_000, 100_000))
    for picture, frame in zip(pictures, scene_frames(), strict=True):
        assert cv2.absdiff(picture.image, frame).mean() < 4


@pytest.mark.parametrize("frames", [4, 5, 6])  # the length decides whether the packets' counter jumps at the joint
def test_time_runs_on_across_joined_recordings(tmp_path, frames):
    part = write_video(tmp_path / "part.ts", scene_frames()[:frames], rate=10).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    assert [picture.time_us for picture in read(tmp_path / "joined.ts")] == [100_000 * i for i in range(2 * frames)]


def write_coded(path, codec, options, title=""):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream(codec, 10, options, width=480, height=270)
        for image in scene_frames()[:8]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("suffix", [".avi", ".mp4"])
def test_b_frames_keep_their_times(tmp_path, suffix, threaded):
    path = write_coded(tmp_path / f"clip{suffix}", "libx264", B_FRAMES)
    assert [picture.time_us for picture in read(path, threaded=threaded)] == list(range(0, 800_000, 100_000))


@pytest.mark.parametrize("suffix", [".avi", ".mp4", ".mkv"])
def test_packets_have_the_times_of_their_pictures_across_dropped_frames(tmp_path, suffix):
    path, stamps = tmp_path / f"clip{suffix}", [0, 1, 2, 6, 7, 8, 15, 16]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"bf": "0"}, width=480, height=270)
        for image, stamp in zip(scene_frames(), stamps, strict=False):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    packets = read(path, packets=True)
    assert isinstance(packets[0].image, Packet)
    for pictures in (packets, read(path)):
        assert [picture.time_us for picture in pictures] == [100_000 * stamp for stamp in stamps]


def test_a_title_need_not_be_utf_8(tmp_path):
    path = write_coded(tmp_path / "clip.avi", "mpeg4", {}, title="Zurich")
    path.write_bytes(path.read_bytes().replace(b"Zurich", "Zürich".encode("latin-1")))
    assert len(read(path)) == 8


def test_a_source_that_was_never_read_is_closed(tmp_path):
    def is_open():
        return path.resolve() in [Path(file.path) for file in psutil.Process().open_files()]

    with open_source(path := write_video(tmp_path / "clip.mp4", scene_frames()[:2])):
        assert is_open()
    assert not is_open()


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    write_video(tmp_path / "flight12:30.mp4", scene_frames()[:2])
    monkeypatch.chdir(tmp_path)
    assert len(read("flight12:30.mp4")) == 2


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
    ids=["clockwise", "anticlockwise", "upside down", "mirrored"],
)
def test_a_rotation_tag_is_honoured(tmp_path, matrix, shown):
    plain = write_video(tmp_path / "plain.mp4", scene_frames()[:2])
    data = bytearray(plain.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    (tmp_path / "turned.mp4").write_bytes(data)
    for turned, stored in zip(read(tmp_path / "turned.mp4", packets=True), read(plain), strict=True):
        assert np.array_equal(turned.image, shown(stored.image))


def test_images_come_in_natural_order_without_the_clutter(tmp_path):
    write_images(tmp_path, [np.full((4, 4), level, np.uint8) for level in range(12)], "Shot {}.PNG")
    (tmp_path / "._Shot 1.PNG").write_bytes(b"resource fork")
    (tmp_path / "Thumbs.db").write_bytes(b"")
    assert [picture.image[0, 0].tolist() for picture in read(tmp_path)] == [[level] * 3 for level in range(12)]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_image_is_named(tmp_path, kept):
    path = write_images(tmp_path, scene_frames()[:2], "{}.jpg") / "2.jpg"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(BadFrameError, match=r"2\.jpg"):
        read(tmp_path)


def test_a_video_cut_short_says_so(tmp_path):
    path = write_video(tmp_path / "clip.mp4", scene_frames(), movflags="+faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(SourceError, match="cut short"):
        read(path)


def test_damage_is_read_past_and_then_reported(tmp_path):
    path = write_video(tmp_path / "clip.mp4", scene_frames())
    with av.open(str(path)) as container:
        place = [packet.pos for packet in container.demux()][8]
    data = bytearray(path.read_bytes())
    data[place : place + 8] = b"\xff" * 8
    path.write_bytes(data)
    with pytest.raises(SourceError, match=r"damaged near frame 8; 19 frames"):
        read(path, threaded=False)


@pytest.mark.parametrize("name", ["1.png", "1.tiff", "1.pgm", "clip.mkv"])
def test_sixteen_bit_footage_keeps_its_levels(tmp_path, name):
    thermal = scene_frames()[0][..., 1].astype(np.uint16) + 8000
    if name == "clip.mkv":
        with av.open(str(tmp_path / name), "w") as container:
            stream = container.add_stream("ffv1", 30, width=480, height=270, pix_fmt="gray16le")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(thermal, "gray16le")) + stream.encode())
    else:
        cv2.imwrite(str(tmp_path / name), thermal)
    [picture] = read(tmp_path)
    assert np.array_equal(picture.image, thermal)


def test_an_image_of_floats_is_refused_by_name(tmp_path):
    with pytest.raises(BadFrameError, match=r"1\.tiff.*float32"):
        read(write_images(tmp_path, [np.zeros((4, 4), np.float32)], "{}.tiff"))


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_image_with_bytes_missing_inside_is_named_in_one_line(tmp_path, suffix, capfd):
    path = write_images(tmp_path, scene_frames()[:2], "{}" + suffix) / f"2{suffix}"
    path.write_bytes(path.read_bytes()[:5000] + path.read_bytes()[7000:])
    with pytest.raises(BadFrameError, match=rf"2\{suffix}: the \w+ is damaged"):
        read(tmp_path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".h264"])
def test_forwarded_packets_are_the_files_own_pictures_at_their_times(tmp_path, suffix):
    path = write_video(tmp_path / f"clip{suffix}", scene_frames(), rate=10)
    decoder = av.CodecContext.create("h264", "r")
    for forwarded, decoded in zip(read(path, packets=True), read(path), strict=True):
        [frame] = decoder.decode(av.Packet(forwarded.image.data))
        assert np.array_equal(frame.to_ndarray(format="bgr24"), decoded.image)
        assert forwarded.time_us == decoded.time_us


@pytest.mark.parametrize(("codec", "options"), [("libx264", B_FRAMES), ("mpeg4", {})])
def test_b_frames_and_other_codecs_are_decoded_rather_than_forwarded(tmp_path, codec, options):
    path = write_coded(tmp_path / "clip.mp4", codec, options)
    for sent, shown in zip(read(path, packets=True), read(path), strict=True):
        assert (sent.image.format, sent.time_us) == ("i420", shown.time_us)
        assert cv2.absdiff(sent.image.to_bgr(), shown.image).mean() < 2


@pytest.mark.parametrize(("pixels", "kind"), [(480 * 270 - 1, Packet), (480 * 270, np.ndarray)])
def test_packets_can_be_kept_for_large_pictures(tmp_path, pixels, kind):
    path = write_video(tmp_path / "clip.mp4", scene_frames()[:2])
    assert [type(picture.image) for picture in read(path, packets=True, packets_above=pixels)] == [kind] * 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing.mp4", "No such file"), ("notes.txt", "holds no video"), ("junk.mp4", "Invalid"), ("bare", "no images")],
)
def test_what_is_not_footage_is_refused(tmp_path, name, cause):
    (tmp_path / "notes.txt").write_text("1,2,3,4\n" * 500)
    (tmp_path / "junk.mp4").write_bytes(b"junk")
    (tmp_path / "bare").mkdir()
    with pytest.raises(SourceError, match=cause):
        read(tmp_path / name)


def test_a_network_stream_is_live(tmp_path):
    data = write_video(tmp_path / "clip.ts", scene_frames()).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with listener.accept()[0] as connection:
                connection.sendall(data)

        threading.Thread(target=serve, daemon=True).start()
        with open_source(f"tcp://127.0.0.1:{listener.getsockname()[1]}") as source:
            assert source.live
            assert len(list(source.pictures)) == 20


def test_a_message_never_holds_a_cameras_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/cam"
        with pytest.raises(SourceError) as caught:
            read(f"rtsp://admin:s3c@ret@{address}?token=s3c")
        assert str(caught.value) == f"cannot open rtsp://{address}: Connection refused"
        with pytest.raises(SourceError) as caught:
            read(f"rtsp://{address}?user=ann@example.org&password=s3c")
        assert "s3c" not in str(caught.value)
