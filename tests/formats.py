"""A BGR picture in each format that cameras give."""

import cv2
import numpy as np

from keepsight.images import RawImage


def i420(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)


def nv12(image):
    luma, chroma = np.split(i420(image), [len(image)])
    return np.vstack([luma, chroma.reshape(2, -1).T.reshape(chroma.shape)])


def gray(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def thermal(image, base=7800):
    """About 640 levels of a 14-bit sensor."""
    return (gray(image) * 2.5 + base).astype(np.uint16)


FORMATS = {
    "bgr": lambda image: RawImage(image),
    "bgra": lambda image: RawImage(cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)),
    "rgb": lambda image: RawImage(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), "rgb"),
    "rgba": lambda image: RawImage(cv2.cvtColor(image, cv2.COLOR_BGR2RGBA), "rgba"),
    "nv12": lambda image: RawImage(nv12(image), "nv12"),
    "i420": lambda image: RawImage(i420(image), "i420"),
    "gray": lambda image: RawImage(gray(image)),
    "gray16": lambda image: RawImage(thermal(image)),
    "bgr16": lambda image: RawImage(image * np.uint16(257)),
}
