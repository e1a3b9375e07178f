"""Many cameras on one connection, with asyncio. A slow detector starts and corrects targets; tracking fills the gaps.

python examples/many_cameras.py localhost:50051 rtsp://gate/video rtsp://yard/video clip.mp4
"""

import asyncio
import sys
from contextlib import ExitStack

import cv2
import numpy as np

from keepsight import AsyncClient, Box, State
from keepsight.images import Image, RawImage
from keepsight.sources import open_source

DETECT_EVERY = 10


def detect(image: Image) -> list[Box]:
    """Stands in for your detector: it finds red things."""
    blue, green, red = cv2.split(RawImage.of(image).to_bgr().astype(np.int16))
    is_red = red - np.maximum(blue, green) > 100
    mask = cv2.morphologyEx(is_red.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9)))
    blobs = cv2.connectedComponentsWithStats(mask)[2][1:]
    return [Box.of(blob[:4]) for blob in blobs if blob[4] > 100]


async def watch(client: AsyncClient, number: int, name: str) -> None:
    with ExitStack() as stack:
        source = await asyncio.to_thread(stack.enter_context, open_source(name))
        async with client.session(live=source.live) as session:
            tracked = 0
            async for result in session.stream(source.pictures):
                for target, seen in result.targets.items():
                    print(number, result.frame_id, target, seen.state.value, *map(round, seen.box.corners))
                if tracked % DETECT_EVERY == 0:
                    for target, seen in (await session.targets()).items():
                        if seen.state is State.LOST:
                            await session.remove_target(target)
                    # Frames go on meanwhile. Targets start on the frame that the detector saw, and catch up.
                    await session.apply_detections(result, await asyncio.to_thread(detect, result.frame))
                tracked += 1


async def main(server: str, *cameras: str) -> None:
    async with AsyncClient(server) as client:
        await asyncio.gather(*(watch(client, number, name) for number, name in enumerate(cameras)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
