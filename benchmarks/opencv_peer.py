"""Times OpenCV's trackers for `speed`, a request a line, in an interpreter that has opencv-contrib."""

import json
import sys
import time

import cv2
import numpy as np

NANO = cv2.TrackerNano_Params()
NANO.backbone, NANO.neckhead = (f"{sys.argv[1]}/nanotrack_{part}_sim.onnx" for part in ("backbone", "head"))
PEERS = {
    "csrt": cv2.TrackerCSRT_create,
    "kcf": cv2.TrackerKCF_create,
    "boosting": cv2.legacy.TrackerBoosting_create,
    "nano": lambda: cv2.TrackerNano_create(NANO),
}

cv2.setNumThreads(1)
for line in sys.stdin:
    request = json.loads(line)
    first, *frames = np.load(request["frames"], mmap_mode="r")
    tracker = PEERS[request["peer"]]()
    tracker.init(np.array(first), [round(value) for value in request["box"]])
    seconds = 0.0
    for frame in map(np.array, frames):
        began = time.process_time()
        tracker.update(frame)
        seconds += time.process_time() - began
    print(seconds, flush=True)
