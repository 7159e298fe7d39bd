"""Writing files so that a failure never leaves half of one."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from reweigh.errors import InputError

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuses a read-only file. A rename would replace it regardless, and the system lets root write to any file."""
    if not os.path.exists(path):
        return
    is_marked_writable = bool(os.stat(path).st_mode & _WRITE_BITS)
    if not is_marked_writable or not os.access(path, os.W_OK):
        raise InputError(
            f"Cannot write {os.fspath(path)!r}: it is read-only. Choose another name, or make it writable."
        )


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a binary file that takes the place of `path` when the block ends. On failure, the old file stays whole."""
    # Follow symbolic links, so that the file is replaced and a link to it stays a link.
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {os.fspath(path)!r}: it is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {os.fspath(path)!r}: its folder does not exist. Create it first.")
    require_replaceable(path)
    # The temporary file lies beside the target, because a rename is atomic only within one file system.
    temporary = target.with_name(f".reweigh-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        # Name the user's file. A failed write names no file, and a failed open names the temporary one.
        if error.errno is not None:
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)
