"""Pretrained weights: found in `KEEPSIGHT_MODELS`, else in the Hugging Face cache, else downloaded. Always checked."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from keepsight.errors import WeightsError


@dataclass(frozen=True)
class Weights:
    """One published safetensors file, pinned by its digest."""

    name: str
    repository: str
    sha256: str

    def local(self) -> Path | None:
        """The file if it is on disk, unchecked."""
        raise NotImplementedError

    def fetch(self) -> Path:
        """The checked file, downloaded if need be. Raises `WeightsError`."""
        raise NotImplementedError
