"""What is sent to a worker, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from gbcheck.findings import ObjectiveResult, Place
from gbcheck.settings import Options
from gbcheck.source.files import SourceFile


@dataclass
class Job:
    """One objective: the `index`th that `selector` picks in `file`, one in an installed `module`, or a live one."""

    name: str
    place: Place
    options: Options
    file: SourceFile | None = None
    module: str | None = None
    selector: str | None = None
    index: int = 0
    live: Any = None  # (objective, loss), pickled unless the worker is forked from the caller
    table: Any = None  # a data.Table, not named here since that would load NumPy
    folder: str = ""
    import_path: list[str] = field(default_factory=list)
    wired: bool = False

    def blank_result(self) -> ObjectiveResult:
        return ObjectiveResult(self.name, self.place)


@dataclass
class Answer:
    result: ObjectiveResult | None  # None when the candidate turned out to be no objective
    # Each path that was read, with its digest, or None where it had to be absent. None if not to be cached.
    sources: dict[str, str | None] | None = None
    packages: list[str] = field(default_factory=list)
    usage_error: str | None = None
    left_a_fit: bool = False  # the engines' process may still be waiting for derivatives
