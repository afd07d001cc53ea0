"""Reading zip files that anyone may have made."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from chid.data.json_records import unreadable
from chid.errors import ChidError

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_MEMBERS = 10_000


@contextmanager
def open_zip(path: Path) -> Iterator[tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]]:
    """The archive and its real files. Damage, wherever it shows, becomes our own error."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if _is_real_file(member)]
            size = sum(member.file_size for member in members)
            if size > MAX_UNPACKED_BYTES or len(members) > MAX_MEMBERS:
                raise ChidError(
                    f"{path}: unpacks to {len(members):,} files of {size / 2**30:.1f} GiB; the "
                    f"limits are {MAX_MEMBERS:,} and {MAX_UNPACKED_BYTES // 2**30} GiB"
                )
            yield archive, members
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ChidError(f"{path}: not a usable zip file ({error})") from None


def member_path(member: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(member.filename.replace("\\", "/"))


def _is_real_file(member: zipfile.ZipInfo) -> bool:
    path = member_path(member)
    hidden = not path.name or path.name.startswith(".") or "__MACOSX" in path.parts
    return not hidden and not member.is_dir()


def unpack(path: Path, folder: Path) -> None:
    """Unpacks into a new folder. Only base names are used, so nothing can land outside it."""
    folder.mkdir()
    with open_zip(path) as (archive, members):
        for member in members:
            target = folder / member_path(member).name
            if target.exists():
                raise ChidError(f"{path}: holds two files named {target.name}")
            with archive.open(member) as source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
