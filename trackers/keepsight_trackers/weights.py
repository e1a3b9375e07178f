"""Pretrained weights: found in `KEEPSIGHT_MODELS`, else in the Hugging Face cache, else downloaded. Always checked."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from keepsight.errors import WeightsError

FOLDER_VARIABLE = "KEEPSIGHT_MODELS"


@dataclass(frozen=True)
class Weights:
    """One file of a Hugging Face repository, pinned by commit and digest. Only the product's own code names one."""

    repository: str
    revision: str
    sha256: str
    licence: str
    file: str = "model.safetensors"

    @property
    def name(self) -> str:
        """What `keepsight models` calls it."""
        return self.repository.rpartition("/")[2]

    def place_in(self, folder: Path) -> Path:
        """Where it belongs in a folder of models. Many are published under one file name, so each has a subfolder."""
        return folder / self.name / self.file

    def local(self) -> Path | None:
        """The file if it is on disk, sound or not."""
        from huggingface_hub import try_to_load_from_cache

        if folder := os.environ.get(FOLDER_VARIABLE):
            own, bare = self.place_in(Path(folder)), Path(folder, self.file)
            if own.is_file():
                return own
            if bare.is_file() and self.matches(bare):  # if not, it may be another model's
                return bare
        cached = try_to_load_from_cache(self.repository, self.file, revision=self.revision)
        return Path(cached) if isinstance(cached, str) else None

    def matches(self, path: Path) -> bool:
        """Whether a file is exactly these weights."""
        try:
            status = path.stat()
            return _digest(path, status.st_size, status.st_ctime_ns) == self.sha256
        except OSError as error:
            raise WeightsError(f"cannot read the weights {self.name} at {path}: {error.strerror}") from None

    def fetch(self) -> Path:
        """The checked file, downloaded if need be. Raises `WeightsError`."""
        path = self.local() or self._download()
        if not self.matches(path):
            raise WeightsError(
                f"the weights {self.name} are damaged (wrong SHA-256): "
                f"delete {path.resolve()} and run `keepsight models --fetch`"
            )
        return path

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, self.file, revision=self.revision))
        except Exception as error:  # the hub lets its HTTP library's errors through, and has changed that library
            raise WeightsError(
                f"the weights {self.name} are not on this machine and could not be downloaded "
                f"({type(error).__name__}): run `keepsight models --fetch --to FOLDER` where there is internet, "
                f"copy FOLDER here, and set {FOLDER_VARIABLE} to it"
            ) from error


@functools.lru_cache(64)
def _digest(path: Path, size: int, changed_ns: int) -> str:
    """Size and time are here only for the cache, which spares hashing a file again for every session."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
