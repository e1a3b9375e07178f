"""What an operator can set, on the command line or as KEEPSIGHT_* variables."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from keepsight.errors import BadInputError
from keepsight_server.process import LogFormat
from keepsight_trackers import configure

SECRETS = ("token", "store")


class Settings(BaseSettings):
    """docs/server.md describes each."""

    model_config = SettingsConfigDict(env_prefix="KEEPSIGHT_", env_ignore_empty=True, allow_inf_nan=False)

    listen: str = "127.0.0.1:50051"
    http: str = "127.0.0.1:8050"
    device: str = "auto"
    workers: int | None = Field(default=None, ge=1, le=1024)
    warm: Annotated[tuple[str, ...] | None, NoDecode] = None
    max_sessions: int = Field(default=512, ge=1)
    max_targets: int = Field(default=2048, ge=1)
    max_worker_mb: int = Field(default=4096, ge=1)
    max_buffered_mb: int | None = Field(default=None, ge=1)
    link_timeout: float = Field(default=20, ge=1, le=86_400)
    resume_grace: float = Field(default=20, ge=0)
    idle_timeout: float = Field(default=300, gt=0)
    hang_timeout: float = Field(default=10, ge=1)
    token: SecretStr | None = None
    token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    insecure: bool = False
    store: SecretStr | None = None
    store_ttl: float = Field(default=120, ge=1, le=86_400)
    log_format: LogFormat = "text"

    @classmethod
    def load(cls, **given: Any) -> Self:
        """The values given that are not None, then the environment's, then the defaults. Raises `BadInputError`."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            name = problem["loc"][0]
            value = "that" if name in SECRETS else repr(problem["input"])
            raise BadInputError(f"the setting {name} cannot be {value}: {cause}") from None

    def buffer_bytes(self, workers: int) -> int:
        """What frames may take: half for those that wait, and half for past ones."""
        return (self.max_buffered_mb or 1024 * max(workers, 2)) << 20

    @field_validator("listen", "http")
    @classmethod
    def _check_address(cls, address: str) -> str:
        split_address(address)
        return address

    @field_validator("warm", mode="before")
    @classmethod
    def _check_trackers(cls, names: str | list[str] | None) -> list[str] | None:
        if isinstance(names, str):
            names = names.replace(",", " ").split()
        return names and [configure(name).name for name in names]


def environment_without(*settings: str) -> dict[str, str]:
    """This process's variables, less those of these settings, for a child."""
    hidden = {f"KEEPSIGHT_{name.upper()}" for name in settings}
    return {name: value for name, value in os.environ.items() if name.upper() not in hidden}


def split_address(address: str) -> tuple[str, int]:
    """The host and port of HOST:PORT or [IPV6]:PORT."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise ValueError("an address is HOST:PORT, such as 127.0.0.1:50051")
    return host.strip("[]"), int(port)
