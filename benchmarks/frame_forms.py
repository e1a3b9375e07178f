"""What each form of a frame costs to send, decode and show: python -m benchmarks.frame_forms"""

import time
from functools import partial

import cv2

from keepsight.allocator import keep_freed_memory
from keepsight.encoding import write_image
from keepsight.scene import Scene
from keepsight.v1 import tracking_pb2 as pb
from keepsight_server.camera import PREVIEW_QUALITY
from keepsight_server.decoding import VideoDecoder, decode, pictures_of
from keepsight_trackers.frame import Frame
from tests.formats import FORMATS
from tests.video import encode_packets

SIZES = (1280, 720), (3840, 2160)
FRAMES = 10
PREVIEW_SIDE = 1280


def timed(function, items):
    """The results, and the CPU milliseconds for each."""
    began = time.process_time()
    results = [function(item) for item in items]
    return results, 1000 * (time.process_time() - began) / len(results)


def written(image, jpeg):
    write_image(message := pb.Frame(), image, jpeg=jpeg)
    return message


def read(video, message):
    [picture] = pictures_of(message)
    return video.feed(picture, None)[0] if picture.is_packet else decode(picture)


def shown(image):
    return cv2.imencode(".jpg", Frame(image).preview(PREVIEW_SIDE), [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])


def costs(images, jpeg=False):
    for _ in range(2):  # the first pass also takes the memory
        messages = decoded = None
        messages, sending = timed(partial(written, jpeg=jpeg), images)
        decoded, decoding = timed(partial(read, VideoDecoder()), messages)
    megabits = sum(message.ByteSize() for message in messages) / len(messages) * 8 * 30 / 1e6
    return megabits, sending, decoding, timed(shown, decoded)[1]


def main():
    cv2.setNumThreads(1)
    keep_freed_memory()
    columns = []
    for size in SIZES:
        frames = list(Scene(*size, frames=FRAMES))
        column = {f"raw {name}": costs(list(map(FORMATS[name], frames))) for name in ("bgr", "nv12", "gray16")}
        column["an array, as JPEG"] = costs(frames, jpeg=True)
        columns.append(column | {"H.264": costs(encode_packets(frames, settings="bframes=0:crf=23"))})
    print("Each cell is 720p / 4K.\n")
    print("| Form | Mbit/s at 30 fps | SDK, ms | Server, ms | A console picture, ms |\n" + "|---" * 5 + "|")
    for form in columns[0]:
        pairs = zip(*(column[form] for column in columns), strict=True)
        print(f"| {form} |", *(" / ".join(f"{each:.{each < 10:d}f}" for each in pair) + " |" for pair in pairs))


if __name__ == "__main__":
    main()
