"""What a user would write today: a plain grpcio server around OpenCV's CSRT, with a thread for each stream.

It speaks enough of keepsight's protocol for `keepsight bench`, and needs opencv-contrib. OpenCV releases the GIL,
so the threads use every core. It prints its port, and stops when its standard input closes.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import grpc
import numpy as np

from keepsight.v1 import tracking_pb2 as pb
from keepsight.v1 import tracking_pb2_grpc


def decode(frame):
    return cv2.imdecode(np.frombuffer(frame.encoded, np.uint8), cv2.IMREAD_COLOR)


def observation(target_id, found, box):
    state = pb.TARGET_STATE_TRACKING if found else pb.TARGET_STATE_LOST
    return pb.Observation(target_id=target_id, state=state, box=pb.Box(x=box[0], y=box[1], width=box[2], height=box[3]))


class Service(tracking_pb2_grpc.TrackingServiceServicer):
    def Track(self, requests, context):  # noqa: N802
        trackers = []
        for request in requests:
            response = pb.TrackResponse(request_id=request.request_id)
            if request.HasField("open"):
                response.opened.session.tracker, response.opened.session.live = "csrt", request.open.live
                response.opened.origin = pb.ORIGIN_NEW
            elif request.HasField("start"):
                image = decode(request.start.frame)
                for chosen in request.start.selections:
                    box = [round(side) for side in (chosen.box.x, chosen.box.y, chosen.box.width, chosen.box.height)]
                    trackers.append(cv2.TrackerCSRT.create())
                    trackers[-1].init(image, box)
                    response.started.targets.append(observation(len(trackers), True, box))
            elif request.HasField("frame"):
                image = decode(request.frame)
                response.result.frame_id = request.frame.id
                response.result.dropped_frames = request.frame.dropped_frames
                for target_id, tracker in enumerate(trackers, 1):
                    response.result.targets.append(observation(target_id, *tracker.update(image)))
            yield response


if __name__ == "__main__":
    cv2.setNumThreads(1)  # the streams already fill the cores
    server = grpc.server(ThreadPoolExecutor(256))
    tracking_pb2_grpc.add_TrackingServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(0)
