"""Takes console.png, of a real server that tracks the demo scene. Run it as `python -m docs.images.console_picture`."""

import io
import threading
from pathlib import Path

import cv2
from PIL import Image

from keepsight import Box, Client
from keepsight.scene import Scene
from keepsight.sources import paced, timed
from keepsight_server.private import private_server
from tests.browser import chromium

FRAMES = 100
WHITE_CAR, BLUE_CAR = Box(758, 386, 96, 60), Box(1198, 162, 94, 62)


def film(scene: Scene) -> list[bytes]:
    return [cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes() for frame in scene]


def camera(client: Client, tracker: str, frames: list[bytes], boxes: list[Box]) -> threading.Thread:
    session = client.session(tracker, live=True)
    session.add_targets(frames[0], boxes, 0)
    return threading.Thread(target=lambda: list(session.stream(paced(timed(frames)))))


def with_palette(shot: Image.Image) -> Image.Image:
    """A quarter of the size. The page's flat colours are kept as they are."""
    flat = [value for _, colour in sorted(shot.getcolors(1 << 24))[-16:] for value in colour]
    palette = shot.quantize(240, Image.Quantize.MAXCOVERAGE, kmeans=3)
    palette.putpalette(flat + palette.getpalette()[: 3 * 240])
    return shot.quantize(palette=palette, dither=Image.Dither.NONE)


def main() -> None:
    scene, small = Scene(frames=FRAMES), Scene(480, 270, frames=FRAMES + 15)
    frames, small_frames = film(scene), film(small)
    with (
        private_server(["eco-hc", "kcf", "nanotrack"], workers=2) as server,
        Client(server.address) as client,
        chromium() as browser,
    ):
        cameras = [camera(client, "eco-hc", frames, [scene.box(0), WHITE_CAR, BLUE_CAR])]
        cameras += [camera(client, tracker, small_frames, [small.box(0)]) for tracker in ("kcf", "nanotrack")]
        page = browser.new_page(viewport={"width": 1400, "height": 714})
        page.goto(f"http://{server.http_address}/")
        page.wait_for_selector("#picture")
        for each in cameras:
            each.start()
        cameras[0].join()
        shot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        for each in cameras:
            each.join()
    with_palette(shot).save(Path(__file__).with_name("console.png"), optimize=True)


if __name__ == "__main__":
    main()
