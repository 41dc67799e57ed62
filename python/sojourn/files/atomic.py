"""Writing a file so that it is either whole or untouched."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sojourn._typing import PathLike
from sojourn.errors import DataError


def require_writable(path: PathLike, inputs: PathLike | Iterable[PathLike] = ()) -> Path:
    """The real file behind `path`, unless it cannot be an output or is one of the inputs."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists():
        if not target.is_file():
            raise DataError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
            source = Path(given).expanduser()
            if source.exists() and target.samefile(source):
                raise DataError(f"Writing {path} would overwrite an input. Choose another name.")
    return target


@contextmanager
def atomic_write(path: PathLike, inputs: PathLike | Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only when the block ends without an error."""
    target = require_writable(path, inputs)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
