"""Tokens and certificates, as people keep them. No message here quotes a secret."""

import re
from os import PathLike
from pathlib import Path

from keepsight.errors import BadInputError

File = str | PathLike[str]

MAX_TOKEN_CHARS = 1024
_TOKEN = re.compile(rf"[!-~]{{1,{MAX_TOKEN_CHARS}}}")


def check_token(token: str, origin: str) -> str:
    """The token, without the spaces around it."""
    if not _TOKEN.fullmatch(token := token.strip()):
        raise BadInputError(f"{origin}: a token is 1 to {MAX_TOKEN_CHARS} printable ASCII characters, with no spaces")
    return token


def split_tokens(text: str, origin: str) -> list[str]:
    """The tokens on the lines of a text, or between its commas. A line that begins with # is a comment."""
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    tokens = [check_token(part, origin) for part in ",".join(lines).split(",") if part.strip()]
    if not tokens:
        raise BadInputError(f"{origin} holds no token")
    return tokens


def read_tokens(path: File) -> list[str]:
    """The tokens in a file."""
    data = read_file(path)
    # As PowerShell and Notepad save them.
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return split_tokens(data.decode(encoding, "replace"), str(path))


def read_file(path: File) -> bytes:
    """A file's bytes."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from None
