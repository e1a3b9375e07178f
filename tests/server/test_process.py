import json
import subprocess
import sys

PROGRAM = """
import logging, sys
from keepsight_server.process import configure_process
configure_process(logging.INFO, sys.argv[1])
log = logging.getLogger("keepsight_server.test")
log.info("refused %s", "é\\nforged \\x1b[2J", extra={"session": "camera-7"})
log.error("failed", exc_info=ValueError("why"))
"""


def lines(log_format):
    command = [sys.executable, "-X", "utf8", "-c", PROGRAM, log_format]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr.splitlines()


def test_json_logs_are_one_object_a_line_and_carry_the_session():
    refused, failed = map(json.loads, lines("json"))
    assert (refused["level"], refused["message"], refused["session"]) == (
        "info",
        "refused é\nforged \x1b[2J",
        "camera-7",
    )
    assert (failed["exception"], "session" in failed) == ("ValueError: why", False)


def test_text_logs_carry_the_session_and_cannot_be_forged():
    assert lines("text")[0].endswith(r" INFO refused é\nforged \x1b[2J session=camera-7")
