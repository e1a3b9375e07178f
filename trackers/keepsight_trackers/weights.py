"""Pretrained weights: from `KEEPSIGHT_MODELS`, else a cache, else a download. Checked where a digest is known."""

import functools
import hashlib
import os
import shutil
import tempfile
import urllib.request
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from keepsight.errors import WeightsError

FOLDER_VARIABLE = "KEEPSIGHT_MODELS"
TIMEOUT_S = 30


@dataclass(frozen=True, kw_only=True)
class Weights(ABC):
    """One file. Only the product's own code names one."""

    name: str
    """What `keepsight models` calls it."""
    file: str
    licence: str
    sha256: str = ""
    """Its digest, or as much of the start of it as is published."""
    on_request: bool = False
    """Whether `keepsight models` fetches it only when it is named."""

    def place_in(self, folder: Path) -> Path:
        """Where it belongs in a folder of models. Many are published under one file name, so each has a subfolder."""
        return folder / self.name / self.file

    def local(self) -> Path | None:
        """The file if it is on disk, sound or not."""
        if folder := os.environ.get(FOLDER_VARIABLE):
            own, bare = self.place_in(Path(folder)), Path(folder, self.file)
            if own.is_file():
                return own
            if bare.is_file() and self._owns(bare):
                return bare
        return self._cached()

    def matches(self, path: Path) -> bool:
        """Whether a file is exactly these weights."""
        try:
            status = path.stat()
            return _digest(path, status.st_size, status.st_ctime_ns).startswith(self.sha256)
        except OSError as error:
            raise WeightsError(f"cannot read the weights {self.name} at {path}: {error.strerror}") from None

    def fetch(self) -> Path:
        """The checked file, downloaded if need be. Raises `WeightsError`."""
        try:
            path = self.local() or self._download()
        except WeightsError:
            raise
        except Exception as error:  # the hub lets its HTTP library's errors through, and has changed that library
            raise WeightsError(
                f"the weights {self.name} are not on this machine and could not be downloaded "
                f"({_reason(error)}): run `keepsight models {self.name} --to FOLDER` where there is internet, "
                f"copy FOLDER here, and set {FOLDER_VARIABLE} to it"
            ) from error
        if not self.matches(path):
            raise WeightsError(
                f"the weights {self.name} are damaged (wrong SHA-256): "
                f"delete {path.resolve()} and run `keepsight models {self.name} --fetch`"
            )
        return path

    def _owns(self, bare: Path) -> bool:
        """Whether a file of this name at the top of the folder is meant for these weights."""
        return True

    @abstractmethod
    def _cached(self) -> Path | None: ...

    @abstractmethod
    def _download(self) -> Path: ...


@dataclass(frozen=True, kw_only=True)
class OnHub(Weights):
    """In a Hugging Face repository, pinned by commit."""

    repository: str
    revision: str
    file: str = "model.safetensors"

    def _owns(self, bare: Path) -> bool:
        return self.matches(bare)

    def _cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, self.file, revision=self.revision)
        return Path(cached) if isinstance(cached, str) else None

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, self.file, revision=self.revision))


@dataclass(frozen=True, kw_only=True)
class OnWeb(Weights):
    """In the web folder `address`. It is cached beside Hugging Face's files, and obeys `HF_HUB_OFFLINE` too."""

    address: str

    def _cached(self) -> Path | None:
        return path if (path := self._cache_place()).is_file() else None

    def _download(self) -> Path:
        from huggingface_hub import constants, errors

        if constants.HF_HUB_OFFLINE:
            raise errors.OfflineModeIsEnabled
        path = self._cache_place()
        with urllib.request.urlopen(self.address + self.file, timeout=TIMEOUT_S) as reply:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                with (part := Path(scratch, self.file)).open("wb") as file:
                    shutil.copyfileobj(reply, file)
                if not self.matches(part):
                    raise WeightsError(f"the download of {self.name} was cut short or changed (wrong SHA-256)")
                return part.replace(path)

    def _cache_place(self) -> Path:
        from huggingface_hub import constants

        return self.place_in(Path(constants.HF_ASSETS_CACHE, "keepsight"))


@dataclass(frozen=True, kw_only=True)
class ByHand(Weights):
    """A file that is not downloaded. Unless it comes with the package, in `bundle`, `how` says where to get it."""

    how: str
    bundle: Path | None = None
    on_request: bool = True

    def _cached(self) -> Path | None:
        return path if self.bundle and (path := self.bundle / self.file).is_file() else None

    def _download(self) -> Path:
        raise WeightsError(
            f"the weights {self.name} are not on this machine: {self.how}, and set {FOLDER_VARIABLE} to FOLDER"
        )


def _reason(error: BaseException) -> str:
    """The first cause in a few words. A whole message may hold a mirror's address, and clients are shown this."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__


@functools.lru_cache(64)
def _digest(path: Path, size: int, changed_ns: int) -> str:
    """Size and time are here only for the cache, which spares hashing a file again for every session."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
