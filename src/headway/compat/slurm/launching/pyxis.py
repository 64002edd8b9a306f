"""Pyxis's options."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.compat.options import Given
    from headway.protocol.typed import drafts


def container(given: Given) -> drafts.Program:
    """Pyxis writes `USER@REGISTRY#IMAGE`."""
    if not given.last_of("container-image", "container-mounts"):
        return {}
    from headway.client.options import mounts

    registry, mark, name = (image := given.get("container-image")).partition("#")
    if mark and not image.startswith(("/", ".")):
        image = f"{registry.removeprefix('docker://').rpartition('@')[2]}/{name}"
    return {"image": image, "mounts": mounts(given.get("container-mounts"))}
