"""The managed server's directories, their locks, and atomic writes of private files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from .. import progress
from ..atomic import write_atomically

_APPLICATION = "erg-graphdb"


def get_data_directory() -> Path:
    return Path(os.environ.get("ERG_HOME") or platformdirs.user_data_path(_APPLICATION, False))


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path(_APPLICATION, False)


def write_private_file(path: Path, content: bytes) -> None:
    """Atomically write a file that only its owner can read."""
    with write_atomically(path, private=True) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an inter-process lock on `directory`. It is released if the process dies."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(directory / "lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        with progress.track_step("Waiting for another command that is preparing Neo4j"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
