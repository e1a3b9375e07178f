"""A ground station: forward a drone's video, follow what the operator clicked, and say how to steer the gimbal.

python examples/ground_station.py rtsp://drone:8554/video 0.5 0.4 [SERVER]
"""

import sys

from keepsight import Client, Point, State
from keepsight.sources import open_source


def main(video: str, x: float, y: float, server: str = "localhost:50051") -> None:
    # With `packets`, H.264 and H.265 go to the server as they came. A feed that drops out is opened again.
    with open_source(video, packets=True) as source, Client(server) as client:
        session = client.session(live=source.live)
        shown = session.update(*next(source.pictures))
        # A click names the result that was on the screen, so a late one still starts on the right frame.
        target = session.add_target(shown, Point.from_normalized(x, y, size=shown.size))
        for result in session.stream(source.pictures):
            seen = result.targets.get(target.id)
            if seen and seen.state is State.TRACKING:
                across, down = seen.box.normalized(result.size).center
                print(f"pan {across - 0.5:+.3f} tilt {0.5 - down:+.3f}", flush=True)
            else:
                print("hold", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), *sys.argv[4:])
