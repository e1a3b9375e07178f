"""Draws demo.jpg: a car followed under trees and found again. Run it as `python docs/images/demo_picture.py`."""

from pathlib import Path

import cv2
import numpy as np

from keepsight import Client
from keepsight.drawing import draw_targets
from keepsight.following import follow
from keepsight.scene import Scene
from keepsight.sources import timed
from keepsight_server.private import private_server

LARGE, SMALL = 70, (104, 140, 190)
GAP = 6


def main() -> None:
    scene, frames = Scene(frames=200, wood=True), {}
    with private_server([]) as server, Client(server.address) as client:
        for step in follow(client.session(), timed(scene), [scene.box(0)]):
            if step.number in (LARGE, *SMALL):
                draw_targets(step.picture.image, step.targets)
                frames[step.number] = step.picture.image
    height = (scene.height - 2 * GAP) // 3
    size = height * scene.width // scene.height, height
    small = [cv2.resize(frames[number], size, interpolation=cv2.INTER_AREA) for number in SMALL]
    column = np.vstack([np.pad(each, ((0, GAP), (GAP, 0), (0, 0)), constant_values=255) for each in small])
    picture = np.hstack([frames[LARGE], column[: scene.height]])
    cv2.imwrite(str(Path(__file__).with_name("demo.jpg")), picture, [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    main()
