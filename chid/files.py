"""Writing files so that a failure leaves the old ones whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from chid.errors import ChidError

PathLike = str | os.PathLike[str]


def as_list(value: Any) -> list[Any]:
    """Lets one path stand where several are accepted."""
    return list(value) if isinstance(value, list | tuple) else [value]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path, for a file or a new folder, that becomes `path` on success."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/stdout must not be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield scratch
        for written in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
            with written.open("rb") as file:
                os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise ChidError(f"{path}: cannot write it: {error.strerror or error}") from error
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clears what a killed `atomic` left behind. The caller must hold the folder's lock."""
    for pattern in (".*.partial", ".tmp??????"):  # the second is safetensors' own scratch file
        for path in folder.glob(pattern):
            remove(path)


def write_bytes(path: PathLike, chunks: Iterable[bytes]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines(chunks)


def write_json(path: PathLike, value: Any) -> None:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    write_bytes(path, [orjson.dumps(value, option=options)])


def json_line(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuses, before any work is done, an output that would destroy an input or cannot be made."""
    taken = {Path(path).resolve() for path in inputs if path}
    for output in filter(None, outputs):
        path = Path(output).resolve()
        if path in taken:
            raise ChidError(f"{output}: this command also uses that file; choose another name")
        if path.is_dir():
            raise ChidError(f"{output}: is a folder; give a file name")
        parent = next(folder for folder in path.parents if folder.exists())
        if not parent.is_dir() or not (path.exists() or os.access(parent, os.W_OK)):
            raise ChidError(f"{output}: cannot write into {parent}")
        taken.add(path)


def check_new_folder(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise ChidError(f"{folder}: exists and is not an empty folder; choose another --out")


def check_version(path: PathLike, found: object, supported: int) -> None:
    if type(found) is not int or not 1 <= found <= supported:
        raise ChidError(
            f"{path}: has format version {found!r}, and this chid reads up to {supported}; "
            "upgrade chid"
        )


def home(name: str) -> Path:
    """`data` or `output`: in the checkout when a script started us, else in the working folder."""
    root = Path(os.environ.get("CHID_HOME", "."))
    return Path(name) if root.resolve() == Path.cwd() else root / name
