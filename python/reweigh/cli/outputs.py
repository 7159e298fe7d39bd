"""Making sure, before any work is done, that a command's files can be written."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reweigh.cli.writing import WRITERS
from reweigh.errors import InputError
from reweigh.files import require_replaceable

_EXTENSIONS = {"output": list(WRITERS), "report": [".html", ".htm"]}


def _is_an_input(path: Path, inputs: Iterable[str | None]) -> bool:
    """Whether `path` is one of the `inputs` under any name, which includes a link and standard input."""
    for name in filter(None, inputs):
        with suppress(OSError):  # The output does not exist yet, or standard input is not a file.
            file = sys.stdin.fileno() if name == "-" else name
            if os.path.samestat(path.stat(), os.stat(file)):
                return True
    return False


def require_writable(inputs: list[str | None], **outputs: Path | None) -> None:
    """Refuses an output that cannot be written or that would replace an input. `outputs` are named by their options."""
    option_by_file: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        if _is_an_input(path, inputs):
            raise InputError(f"--{option} {path} would overwrite an input. Choose another name.")
        if option in _EXTENSIONS and path.suffix.lower() not in _EXTENSIONS[option]:
            raise InputError(f"--{option} {path} must end in one of {', '.join(_EXTENSIONS[option])}.")
        if not path.parent.is_dir():
            raise InputError(f"--{option} {path} cannot be written, because there is no folder {path.parent}.")
        require_replaceable(path)
        file = os.path.realpath(path)
        if file in option_by_file:
            raise InputError(f"--{option_by_file[file]} and --{option} name the same file.")
        option_by_file[file] = option
