"""Finding the train, dev and test files in a folder or zip."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from chid.console import note
from chid.data.archive import unpack
from chid.data.json_records import file_digest
from chid.data.records import Dataset
from chid.errors import ChidError
from chid.files import PathLike, atomic, home, remove_partial_files

SAMPLE = Path(__file__).parent / "sample"

# Groups and blanks in the files of CLUE's zip.
CLUE_COUNTS = {
    "train": (84_709, 577_157),
    "dev": (3_218, 23_011),
    "test1.0": (3_231, 23_209),
    "test1.1": (3_447, 34_470),
}

_TRAIN_NAMES = ("train", "train_data", "train_few_all")
_DEV_NAMES = ("dev", "validation", "dev_data", "dev_few_all")
_TEST_NAMES = ("test1.0", "test1.1", "test", "test_data")


@dataclass(frozen=True)
class DataFolder:
    train: Path | None
    dev: Path | None
    tests: list[Path]


def note_unofficial_counts(name: str, dataset: Dataset) -> None:
    (groups, blanks), official = dataset.counts, CLUE_COUNTS[name]
    if dataset.counts != official:
        note(
            f"{dataset.path.name} has {groups:,} groups and {blanks:,} blanks, which are not "
            f"CLUE's counts: its {name} has {official[0]:,} and {official[1]:,}."
        )


@contextmanager
def locked_cache(chosen: PathLike | None = None) -> Iterator[Path]:
    """The cache folder. Of several ranks or runs, one fills it while the rest wait."""
    folder = Path(chosen) if chosen else home("output") / "cache"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        remove_partial_files(folder)
        yield folder


def find_files(data: PathLike, cache: PathLike | None = None) -> DataFolder:
    """What a folder holds. A zip is unpacked into the cache first."""
    folder = Path(data)
    if folder.is_file():
        archive = folder
        with locked_cache(cache) as parent:
            folder = parent / f"{archive.stem}-{file_digest(archive)[:16]}"
            if not folder.is_dir():
                with atomic(folder) as scratch:
                    unpack(archive, scratch)
    if not folder.is_dir():
        raise ChidError(f"{data}: no such folder or zip file")
    train, dev = _existing(folder, _TRAIN_NAMES), _existing(folder, _DEV_NAMES)
    return DataFolder(
        next(iter(train), None), next(iter(dev), None), _existing(folder, _TEST_NAMES)
    )


def _existing(folder: Path, names: tuple[str, ...]) -> list[Path]:
    found = []
    for name in names:
        files = [folder / (name + suffix) for suffix in (".json", ".jsonl", ".txt")]
        found += [file for file in files if file.is_file()][:1]
    return found
