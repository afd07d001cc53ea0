"""Paths, JSON and TOML, and writing files so that a failure leaves the old ones whole."""

import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import quote, unquote_to_bytes

import orjson

from chid.errors import ChidError, brief

PathLike = str | os.PathLike[str]

_SCRATCH = ".{name}.chid-scratch.{process}.partial"
_ESCAPED = "not-utf-8:"  # starts a file name that JSON and TOML cannot hold as it is
_DEEPEST = 20


def as_list(value: Any) -> list[Any]:
    """Lets one path stand where several are accepted."""
    return list(value) if isinstance(value, list | tuple) else [value]


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def as_path(value: object) -> Path:
    if not is_path(value):
        raise ChidError(f"expected the path of a file or folder, not {brief(repr(value))}")
    return Path(value)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path, for a file or a new folder, that becomes `path` on success."""
    try:
        with (_streaming if is_stream(as_path(path)) else _replacing)(Path(path)) as scratch:
            yield scratch
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ChidError(f"{path}: cannot write it: {error.strerror or error}") from error


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """The scratch path has a folder to itself, which also catches a library's temporary files."""
    target = path.resolve()
    name = _SCRATCH.format(name=target.name[:50], process=os.getpid())
    folder = (target if target.is_dir() else target.parent) / name
    remove(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(0o700)
    scratch = folder / target.name
    try:
        yield scratch
        for written in filter(Path.is_file, folder.rglob("*")):
            with written.open("rb") as file:
                os.fsync(file.fileno())
        if scratch.is_dir() and target.is_dir():  # it may hold the user's dot-files
            check_new_folder(target)
            for written in list(scratch.iterdir()):
                written.replace(target / written.name)
        else:
            if target.is_file():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    finally:
        remove(folder)


@contextmanager
def _streaming(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / path.name
        yield scratch
        # Opened again by name, a redirected stream would lose its place in its file.
        number = _descriptor(path)
        stream = path.open("wb") if number is None else os.fdopen(os.dup(number), "wb")
        with stream, scratch.open("rb") as written:
            shutil.copyfileobj(written, stream)


def is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo() or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    for name in (path, path.parent / path.readlink()) if path.is_symlink() else (path,):
        if name.name.isdecimal() and name.parent.resolve() == Path("/dev/fd").resolve():
            return int(name.name)
    return None


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clears what a killed `atomic` left behind. The caller must hold the folder's lock."""
    for path in folder.glob(_SCRATCH.format(name="*", process="*")):
        remove(path)


def write_bytes(path: PathLike, chunks: Iterable[bytes]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines(chunks)


def write_json(path: PathLike, value: Any) -> None:
    write_bytes(path, [json_line(value, orjson.OPT_INDENT_2)])


def json_line(value: Any, options: int = 0) -> bytes:
    options |= orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    try:
        return orjson.dumps(value, option=options)
    except TypeError:
        return orjson.dumps(storable(value), option=options)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return dict(restored(tomllib.loads(path.read_text("utf-8-sig"))))
    except RecursionError:
        raise ChidError(f"{path}: its tables or lists are nested over {_DEEPEST} deep") from None
    except UnicodeDecodeError:
        raise ChidError(f"{path}: not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except ValueError as error:
        raise ChidError(f"{path}: not valid TOML: {error}") from None
    except OSError as error:
        raise ChidError(f"{path}: cannot read it: {error.strerror}") from None


def storable(value: Any) -> Any:
    """Escapes each name that is not UTF-8, as unzipping a Windows archive leaves."""

    def escaped(text: str) -> str:
        return _ESCAPED + quote(os.fsencode(text)) if re.search("[\udc80-\udcff]", text) else text

    return _with_each_text(value, escaped)


def restored(value: Any) -> Any:
    """Undoes `storable`."""

    def unescaped(text: str) -> str:
        name = text.removeprefix(_ESCAPED)
        return text if name == text else os.fsdecode(unquote_to_bytes(name))

    return _with_each_text(value, unescaped)


def _with_each_text(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise RecursionError
    if isinstance(value, dict):
        return {change(k): _with_each_text(v, change, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_with_each_text(item, change, depth + 1) for item in value]
    return change(value) if isinstance(value, str) else value


def files_by_name(folder: Path) -> dict[str, Path]:
    """By their names in lower case. Of two that differ only in case, the lower one wins."""
    return {path.name.lower(): path for path in sorted(folder.glob("*")) if path.is_file()}


def check_writable(path: Path) -> None:
    target = path.resolve()
    nearest = next(place for place in (target, *target.parents) if place.exists())
    if not os.access(nearest, os.W_OK) or not (nearest == target or nearest.is_dir()):
        raise ChidError(f"{path}: cannot write into {nearest}")


def check_new_folder(folder: Path) -> None:
    """Dot-files, such as .gitkeep, do not count."""
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise ChidError(f"{folder}: exists and is not an empty folder; choose another --out")
    check_writable(folder)


def check_version(path: PathLike, found: object, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise ChidError(f"{path}: its format version must be a whole number from 1, not {found!r}")
    if found > supported:
        raise ChidError(
            f"{path}: has format version {found}, and this chid reads up to {supported}; "
            "upgrade chid"
        )


def home(name: str) -> Path:
    """`data` or `output`: in the checkout when a script started us, else in the working folder."""
    root = Path(os.environ.get("CHID_HOME", "."))
    return Path(name) if root.resolve() == Path.cwd() else root / name
