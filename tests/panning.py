"""A picture that slides to the right so fast that a start on the wrong frame misses the target."""

import numpy as np

from keepsight.scene import Scene

SIZE = 480, 270
STEP = 4
_SCENE = Scene(*SIZE)
_FIRST = _SCENE.frame(0)


def frame(index):
    return np.roll(_FIRST, STEP * index, axis=1)


def box(index):
    return _SCENE.box(0).moved(STEP * index, 0)


def overlaps(found, index):
    return found.overlap(box(index))
