"""An RTSP camera on loopback that a test can switch off, on and freeze: mediamtx, fed with the demo scene."""

import contextlib
import itertools
import json
import shutil
import signal
import socket
import subprocess
import threading

import av
import pytest

from tests.footage import scene_frames

RATE = 20


class RtspCamera:
    """It shows the scene's first frames back and forth, with a key frame four times a second."""

    def __init__(self, folder, encoder="libx264"):
        if not shutil.which("mediamtx"):
            pytest.skip("needs mediamtx on the PATH")
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url, self._folder, self._encoder = f"rtsp://{address}/camera", folder, encoder
        others = dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False)
        settings = {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"camera": {}}, **others}
        (folder / "mediamtx.yml").write_text(json.dumps(settings))

    def start(self):
        self._server = subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=self._folder, stdout=subprocess.DEVNULL)
        self._stopped, sending = threading.Event(), threading.Event()
        self._publisher = threading.Thread(target=self._publish, args=(sending,), daemon=True)
        self._publisher.start()
        if not sending.wait(30):
            self.stop()
            pytest.fail("mediamtx never took the stream")

    def stop(self):
        self._stopped.set()
        self._server.kill()
        self._server.wait()
        self._publisher.join()

    def freeze(self):
        """Its connections stay open, and nothing comes."""
        self._server.send_signal(signal.SIGSTOP)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _publish(self, sending):
        images = scene_frames()[:4] + scene_frames()[2:0:-1]
        options = {"preset": "ultrafast", "tune": "zerolatency", "g": "5", "x265-params": "log-level=none:pools=none"}
        while not self._stopped.wait(0.05):
            with contextlib.suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as out:
                stream = out.add_stream(self._encoder, RATE, options, width=480, height=270)
                for image in itertools.cycle(images):
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
                    sending.set()
                    if self._stopped.wait(1 / RATE):
                        return
