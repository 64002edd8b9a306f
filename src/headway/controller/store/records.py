"""The controller's own small records, stored like those of `headway.model.jobs`."""

from typing import Literal

import msgspec


class Settings(msgspec.Struct, kw_only=True):
    """What a cluster is, apart from its jobs and nodes."""

    owner: str
    shared: bool = False
    public_key: str
    secret_key: str
    local_endpoint: str
    epoch: int = 0
    config: str = ""


class Credential(msgspec.Struct, omit_defaults=True):
    """An invitation, by its public key; or a bearer token, by its SHA-256."""

    kind: Literal["invitation", "token"]
    user: str | None
    expires_at: float
    provider: str = ""
    uses: int | None = None  # how many more machines it admits; None for any number
