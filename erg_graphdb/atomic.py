"""The atomic file writer that all output goes through."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import InputError


@contextmanager
def write_atomically(
    path: Path, *, private: bool = False, obsolete_paths: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`, and rename it to `path` on success.

    Every other file that the block writes beside the temporary path is moved beside `path` too,
    after all are complete, so a failure leaves the existing files unchanged. A replaced file keeps
    its permissions; with `private`, only the owner can read the files. `obsolete_paths` that the
    block did not write are deleted.

    Raises `InputError` if a file cannot be written.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".erg-", dir=path.parent) as directory:
            yield Path(directory, path.name)
            moves = {file: path.with_name(file.name) for file in sorted(Path(directory).iterdir())}
            for file, destination in moves.items():
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
                if destination.is_dir():
                    raise InputError(f"{destination} cannot be written: it is a directory.")
                if private:
                    file.chmod(0o600)
                elif destination.exists():
                    shutil.copymode(destination, file)
            for file, destination in moves.items():
                file.replace(destination)
            for obsolete_path in set(obsolete_paths) - set(moves.values()):
                obsolete_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} could not be written ({error.strerror or error}).") from error
