"""Write a file so that a reader, or a power cut, finds either the old one or the new one whole."""

import os


def write_atomically(path: str, content: bytes, mode: int = 0o644, sync: bool = True) -> None:
    """Without `sync` the file survives the death of any process, but not that of the kernel."""
    draft = f"{path}.{os.urandom(4).hex()}.new"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            if sync:
                os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    if sync:
        sync_directory_of(path)


def sync_directory_of(path: str) -> None:
    """A new name is on disk only once its directory is."""
    descriptor = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
