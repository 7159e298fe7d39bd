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
from reweigh.results.storage.checks import RefusalError
from reweigh.results.storage.fit import Parts, of_fit, to_fit
from reweigh.threads import single_threaded_blas

FORMAT = "reweigh fit"
VERSION = 2
_CONTENTS = "fit.json"
# Files are written without compression. This leaves room for one that was packed again, but not for a zip bomb.
MOST_EXPANSION = 20
_ZIP_START = b"PK\x03\x04"
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, RuntimeError, MemoryError)
# NumPy reads an array's header with Python's own parser.
_BAD_HEADER = (SyntaxError, tokenize.TokenError)


def write(path: str | os.PathLike[str], parts: Parts, with_rows: bool) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def stored(array: Any) -> dict[str, str]:
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
            return {"array": name}

        contents = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        text = json.dumps(contents | of_fit(parts, with_rows), default=stored)
        archive.writestr(zipfile.ZipInfo(_CONTENTS), text)


def _contents(file: IO[bytes]) -> dict[str, Any]:
    foreign = RefusalError("is not a fit that reweigh saved. Give a file that Fit.save wrote.")
    if file.read(len(_ZIP_START)) != _ZIP_START:
        raise foreign
    with zipfile.ZipFile(file) as archive:
        if _CONTENTS not in archive.namelist():
            raise foreign
        if sum(member.file_size for member in archive.filelist) > MOST_EXPANSION * file.seek(0, os.SEEK_END):
            raise RefusalError(f"would unpack to more than the limit of {MOST_EXPANSION} times its size.")
        text, unread = archive.read(_CONTENTS), set(archive.namelist())
        header = json.loads(text)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise foreign
        if header["version"] > VERSION:
            raise RefusalError(
                f"has format version {header['version']}, from a newer reweigh ({header.get('written_by')}). "
                f"This one ({__version__}) reads up to version {VERSION}. Upgrade reweigh to open it."
            )

        def restored(record: dict[str, Any]) -> Any:
            if record.keys() != {"array"}:
                return record
            # Each array is read once, so that many references cannot multiply its size.
            unread.remove(record["array"])
            with archive.open(record["array"]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        contents: dict[str, Any] = json.loads(text, object_hook=restored)
        return contents


def read(path: str | os.PathLike[str]) -> Parts:
    with open(path, "rb") as file, single_threaded_blas(), np.errstate(all="ignore"):
        try:
            contents = _contents(file)
            return to_fit(version_1.upgraded(contents) if contents["version"] == 1 else contents)
        except RefusalError as refusal:
            raise InputError(f"{os.fspath(path)!r} {refusal}") from None
        except (zipfile.BadZipFile, zlib.error, OSError, *_DAMAGE, *_BAD_HEADER) as error:
            raise InputError(
                f"{os.fspath(path)!r} is truncated or damaged ({error}). Copy it again, or fit and save again."
            ) from error
