"""A fit as one file: a zip of JSON and NumPy arrays, which holds no code. See docs/file-format.md."""

import json
import os
import tokenize
import zipfile
import zlib
from typing import IO, Any

import numpy as np

from reweigh import __version__
from reweigh.errors import InputError
from reweigh.files import replacing
from reweigh.results.storage import version_1
from reweigh.results.storage.checks import Record, RefusalError
from reweigh.results.storage.fit import Parts, of_fit, to_fit
from reweigh.threads import single_threaded_blas

FORMAT = "reweigh fit"
VERSION = 2
_CONTENTS = "fit.json"
# Files are written without compression. This leaves room for one that was packed again, but not for a zip bomb.
_MOST_EXPANSION = 20
_ZIP_START = b"PK\x03\x04"
_FOREIGN = "is not a fit that reweigh saved. Give a file that Fit.save wrote."
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, OSError)
# NumPy reads an array's header with Python's own parser.
_BAD_HEADER = (SyntaxError, tokenize.TokenError)
# Any field may be missing or hold anything, so reading a damaged record can fail in any of these ways.
_BAD_RECORD = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    EOFError,
    RuntimeError,
    MemoryError,
)


def write(path: str | os.PathLike[str], parts: Parts, with_rows: bool) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store_array(array: Any) -> dict[str, str]:
            """Writes an array as a member of its own, and returns what stands for it in the JSON."""
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
            return {"array": name}

        header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        text = json.dumps(header | of_fit(parts, with_rows), default=store_array)
        archive.writestr(zipfile.ZipInfo(_CONTENTS), text)


def _require_readable(header: Any) -> None:
    """Refuses JSON that is not a fit's, or that is in a newer format."""
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise RefusalError(_FOREIGN)
    if header["version"] > VERSION:
        raise RefusalError(
            f"has format version {header['version']}, from a newer reweigh ({header.get('written_by')}). "
            f"This one ({__version__}) reads up to version {VERSION}. Upgrade reweigh to open it."
        )


def _with_arrays(text: bytes, archive: zipfile.ZipFile) -> Record:
    """Parses the JSON, and puts each array in the place of the reference to it."""
    unread = set(archive.namelist())

    def restore_array(record: Record) -> Any:
        if record.keys() != {"array"}:
            return record
        # Each array is read once, so that many references cannot multiply its size.
        unread.remove(record["array"])
        with archive.open(record["array"]) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    contents: Record = json.loads(text, object_hook=restore_array)
    return contents


def _contents(file: IO[bytes]) -> Record:
    """The file's record. No array is read until the file is known to be a fit of a version that can be read."""
    if file.read(len(_ZIP_START)) != _ZIP_START:
        raise RefusalError(_FOREIGN)
    with zipfile.ZipFile(file) as archive:
        if _CONTENTS not in archive.namelist():
            raise RefusalError(_FOREIGN)
        packed_size = file.seek(0, os.SEEK_END)
        unpacked_size = sum(member.file_size for member in archive.filelist)
        if unpacked_size > _MOST_EXPANSION * packed_size:
            raise RefusalError(f"would unpack to more than the limit of {_MOST_EXPANSION} times its size.")
        text = archive.read(_CONTENTS)
        _require_readable(json.loads(text))
        return _with_arrays(text, archive)


def read(path: str | os.PathLike[str]) -> Parts:
    with open(path, "rb") as file, single_threaded_blas(), np.errstate(all="ignore"):
        try:
            contents = _contents(file)
            if contents["version"] == 1:
                contents = version_1.upgraded(contents)
            return to_fit(contents)
        except RefusalError as refusal:
            raise InputError(f"{os.fspath(path)!r} {refusal}") from None
        except (*_BAD_ZIP, *_BAD_HEADER, *_BAD_RECORD) as error:
            raise InputError(
                f"{os.fspath(path)!r} is truncated or damaged ({error}). Copy it again, or fit and save again."
            ) from error
