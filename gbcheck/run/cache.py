"""Remembers results, as JSON, for as long as nothing that they came from changes. Any trouble only costs time."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import sys
from functools import cached_property
from typing import Any

from gbcheck.findings import ObjectiveResult
from gbcheck.run.fingerprints import digest, file_digest, stamp
from gbcheck.run.jobs import Answer, Job
from gbcheck.source import files
from gbcheck.source.project import is_installed
from gbcheck.version import __version__

FOLDER = ".gbcheck_cache"
MAX_BYTES = 50_000_000
_ENVIRONMENT = ("PYTHONPATH", "LD_LIBRARY_PATH")


class Cache:
    def __init__(self, root: str) -> None:
        self.folder = os.path.join(root, FOLDER)
        self._data_digests: dict[str, str] = {}
        self._stamps: dict[str, list[int] | None] = {}
        self._keys: dict[int, str] = {}

    @cached_property
    def _installation(self) -> list[Any]:
        """Installing, upgrading or removing any package changes its site-packages folder."""
        folders = [(path, stamp(path)) for path in sys.path if is_installed(os.path.join(path, ""))]
        return [
            __version__,
            sys.version,
            sys.executable,
            folders,
            [os.environ.get(name) for name in _ENVIRONMENT],
        ]

    def _path(self, job: Job) -> str:
        """Settled at the first look-up, before the job runs, so that a later edit cannot take over its result."""
        assert job.file is not None
        if id(job) not in self._keys:
            data = job.options.data
            if data and data not in self._data_digests:
                self._data_digests[data] = file_digest(data)
            options = dataclasses.replace(job.options, strict=False, allow_empty=False, exclude=())
            parts = [
                job.file.path,
                job.file.text,
                job.file.cells,
                job.file.incomplete,
                job.selector,
                job.index,
                repr(options),
            ]
            parts += [self._data_digests.get(data or ""), job.folder, job.import_path, self._installation]
            self._keys[id(job)] = digest(json.dumps(parts))
        return os.path.join(self.folder, f"{self._keys[id(job)]}.json")

    def _stamp(self, path: str) -> list[int] | None:
        if path not in self._stamps:
            self._stamps[path] = stamp(path)
        return self._stamps[path]

    def get(self, job: Job) -> Answer | None:
        try:
            with open(self._path(job), encoding="utf-8") as stream:
                checksum, body = stream.read().removeprefix('["').removesuffix("]").split('",', 1)
            entry = json.loads(body)
            if checksum != digest(body) or any(
                self._stamp(path) != known for path, known in entry["packages"].items()
            ):
                return None
            for path, known in entry["sources"].items():
                is_own = job.file is not None and path == job.file.path
                if not is_own and (digest(files.read(path).text) if os.path.isfile(path) else None) != known:
                    return None
            return Answer(entry["result"] and ObjectiveResult.from_dict(entry["result"]))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def put(self, job: Job, answer: Answer) -> None:
        if answer.sources is None:
            return
        packages = {path: self._stamp(path) for path in answer.packages}
        result = answer.result and dataclasses.asdict(answer.result)
        body = json.dumps({"sources": answer.sources, "packages": packages, "result": result})
        with contextlib.suppress(OSError):
            path = self._path(job)
            os.makedirs(self.folder, exist_ok=True)
            _write(os.path.join(self.folder, ".gitignore"), "*\n")
            _write(path, f'["{digest(body)}",{body}]')

    def trim(self) -> None:
        """Drops the oldest entries beyond the size limit."""
        with contextlib.suppress(OSError):
            entries = [
                (entry.stat(), entry.path) for entry in os.scandir(self.folder) if entry.name != ".gitignore"
            ]
            total = 0
            for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                total += status.st_size
                if total > MAX_BYTES:
                    os.remove(path)


def _write(path: str, text: str) -> None:
    partial = f"{path}.{os.getpid()}.tmp"
    try:
        with open(partial, "x", encoding="utf-8") as stream:
            stream.write(text)
        os.replace(partial, path)
    finally:
        if os.path.lexists(partial):
            os.remove(partial)
