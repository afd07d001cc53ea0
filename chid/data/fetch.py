"""Downloading one file, with progress."""

import http.client
import urllib.request
from pathlib import Path

from chid.console import progress
from chid.data.archive import MAX_UNPACKED_BYTES

FETCH_ERRORS = (OSError, ValueError, http.client.HTTPException)


def fetch(url: str, target: Path) -> None:
    with urllib.request.urlopen(url, timeout=30) as response, target.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        with progress("Downloading", total=size or None, unit="B", unit_scale=True) as bar:
            while chunk := response.read(2**20):
                bar.update(file.write(chunk))
                if max(size, file.tell()) > MAX_UNPACKED_BYTES:
                    raise ValueError("the file is far too large")
        if file.tell() < size:
            raise ValueError(f"the connection closed after {file.tell():,} of {size:,} bytes")
