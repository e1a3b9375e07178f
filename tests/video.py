"""H.264 and H.265 packets, as an encoder on a drone would give them."""

from fractions import Fraction

import av

from keepsight.packets import Packet


def encode_packets(images, codec="h264", settings="bframes=0", pixel_format="yuv420p", key_every=10):
    """In the order of decoding. `settings` are x264's or x265's own."""
    library = {"h264": "x264", "h265": "x265"}[codec]
    encoder = av.CodecContext.create(f"lib{library}", "w")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = pixel_format, Fraction(1, 30), 1
    quiet = ":log-level=none:pools=none" if codec == "h265" else ""
    parameters = f"keyint={key_every}:min-keyint={key_every}:scenecut=0:open-gop=0:repeat-headers=1:{settings}{quiet}"
    encoder.options = {"preset": "ultrafast", "crf": "14", f"{library}-params": parameters}
    packets = []
    for index, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    return [Packet(bytes(packet), codec) for packet in packets + encoder.encode(None)]
