"""Video packets, which can be dropped only up to a key frame."""

import pytest

from keepsight import Client, State
from keepsight.backlog import MAX_PACKETS, inherit_packets
from keepsight.core.recall import Recall
from keepsight.v1 import tracking_pb2 as pb
from tests.relay import Relay
from tests.serving import BOX, FRAMES, SCENE
from tests.video import encode_packets

PACKETS = [packet.data for packet in encode_packets([frame[:120, :160] for frame in FRAMES], key_every=4)]


def frame_of(*packets):
    return pb.Frame(video={"codec": pb.CODEC_H264, "packets": packets})


def test_a_backlog_keeps_every_packet_since_a_key_frame_or_else_skips_to_the_next():
    def backlog(*packets):
        held = pb.Frame()
        for packet in packets:
            held, dropped = frame_of(packet), held
            inherit_packets(held, dropped)
        return list(held.video.packets)

    assert backlog(*PACKETS[1:4]) == PACKETS[1:4]
    assert backlog(*PACKETS[1:7]) == PACKETS[4:7]
    picture_at = PACKETS[4].rindex(b"\0\0\1")
    apart = [PACKETS[4][:picture_at], PACKETS[4][picture_at:]]
    assert backlog(PACKETS[3], *apart) == apart
    overflow = [PACKETS[1]] * (MAX_PACKETS + 1)
    assert backlog(*overflow) == backlog(*overflow, PACKETS[2]) == []
    assert backlog(*overflow, *PACKETS[3:6]) == PACKETS[4:6]


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_after_an_overflow_nothing_is_claimed_until_a_key_frame(server, codec):
    packets = encode_packets(FRAMES, codec)
    with Relay(server.address) as relay, Client(relay.address) as client, client.session("kcf", live=True) as session:

        def camera():
            relay.cut()
            yield packets[1]
            yield from [packets[2]] * (MAX_PACKETS + 1)
            relay.mend()

        session.add_target(packets[0], BOX)
        *_, gap = session.stream(camera(), window=1)
        results = [gap, *map(session.update, packets[8:12])]
    states = [(result.has_picture, result.targets[1].state) for result in results]
    assert states == [(False, State.COASTING)] * 3 + [(True, State.TRACKING)] * 2
    assert results[-1].targets[1].box.overlap(SCENE.box(11)) > 0.6


def test_a_new_decoder_gets_the_packets_of_a_still_scene_although_they_repeat():
    *earlier, last = packets = [packet.data for packet in encode_packets([FRAMES[0][:64, :64]] * 60, key_every=100)]
    assert len(set(packets)) < len(packets)
    recall = Recall()
    for packet in earlier:
        recall.note(pb.TrackRequest(frame=frame_of(packet)), None)
    assert recall.primed(pb.TrackRequest(frame=frame_of(last))).frame.video.packets == packets
