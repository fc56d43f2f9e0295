"""Short values that change whenever their subject does."""

from __future__ import annotations

import hashlib
import os


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def file_digest(path: str) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp(path: str) -> list[int] | None:
    """Changes when a file is replaced or written to, or a folder's entries change. Unlike mtime, ctime cannot be set back."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
