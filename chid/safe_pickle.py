"""Loads pickles of plain numpy arrays, and nothing that could run code."""

import pickle
from typing import IO, Any

_ALLOWED = {
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),  # how protocol 2 stores bytes
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy.core.numeric", "_frombuffer"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.numeric", "_frombuffer"),
    ("builtins", "tuple"),  # paddle.save stores a tensor as tuple((name, array))
    ("__builtin__", "tuple"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def load_arrays(file: IO[bytes]) -> dict[str, Any]:
    """Raises `pickle.UnpicklingError` for anything but a dictionary of plain data."""
    try:
        content = _ArrayUnpickler(file, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise pickle.UnpicklingError(str(error)) from error
    if not isinstance(content, dict):
        raise pickle.UnpicklingError("it holds no dictionary of arrays")
    return content
