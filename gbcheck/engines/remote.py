"""Trains in a process of its own, which asks for derivatives over a pipe once a round.

No user code runs there, so it can import the engines without the large packages that they only use when
present, and an engine's crash cannot be mistaken for the objective's.
"""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

from gbcheck.engines import BY_NAME
from gbcheck.engines.contract import Derivatives, FitRequest
from gbcheck.hints import ENGINE_TITLES
from gbcheck.numerics.arrays import Floats

_OPTIONAL = (
    *("pandas", "sklearn", "pyarrow", "polars", "dask", "numba"),
    *("matplotlib", "graphviz", "plotly", "IPython", "ipywidgets"),
)


class EngineMissing(Exception):
    """An engine cannot be tried. The message says why, and what to do."""


class EngineLost(BaseException):
    """The engines' process is gone. Not an Exception, since no check can go on without it."""


class Stop(Exception):
    """Raised by a `Derivatives` callback to end the fit."""


class Failure(NamedTuple):
    """How an engine took its process down in an earlier attempt at the same job."""

    kind: Literal["import", "crash", "outage"]  # only a crash can be the objective's doing
    how: str


class Ending(NamedTuple):
    scores: Floats | None = None
    error: str | None = None


class _Import(NamedTuple):
    version: str = ""
    file: str = ""
    error: str | None = None


class Trainer:
    """The objective's end of the pipe. `on_wait` is told which engine it waits for, and then None."""

    def __init__(
        self, pipe: Connection, on_wait: Callable[[str | None], None], failures: dict[str, Failure]
    ) -> None:
        self.pipe, self.on_wait, self.failures = pipe, on_wait, failures
        self.is_fitting = False
        self.is_broken = any(failure.kind == "crash" for failure in failures.values())
        self.versions: dict[str, str] = {}
        self.files: list[str] = []

    def require(self, engine: str) -> None:
        failure = self.failures.get(engine)
        if failure and failure.kind == "outage":
            raise EngineMissing(f"{ENGINE_TITLES[engine]} {failure.how}, so its trial was given up")
        if failure and failure.kind == "import":
            raise _unloadable(engine, f"importing it {failure.how}")
        if engine not in self.versions:
            imported = self._exchange(engine, engine)
            if imported.error:
                raise _unloadable(engine, imported.error)
            self.versions[engine] = imported.version
            self.files.append(imported.file)

    def fit(self, request: FitRequest, derivatives: Derivatives) -> Ending:
        if failure := self.failures.get(request.engine):
            return Ending(error=f"the engine {failure.how}")
        self.is_fitting = True
        message = self._exchange(request.engine, request)
        while not isinstance(message, Ending):
            try:
                reply = derivatives(message)
            except Stop:
                reply = None
            message = self._exchange(request.engine, reply)
        self.is_fitting = False
        return message

    def _exchange(self, engine: str, message: object) -> Any:
        self.on_wait(engine)  # before sending, which also blocks if the engine is stuck
        try:
            self.pipe.send(message)
            reply = self.pipe.recv()
        except (EOFError, OSError):
            raise EngineLost from None
        self.on_wait(None)
        return reply


def _unloadable(engine: str, why: str) -> EngineMissing:
    install = BY_NAME[engine].SPEC.install
    return EngineMissing(f"{ENGINE_TITLES[engine]} cannot be loaded ({why}). Install it with {install}")


class _LeanImporter:
    """Imports engines while their optional packages look uninstalled."""

    def __init__(self, on_import: Callable[[str | None], None]) -> None:
        self.on_import = on_import
        self.hidden = set(_OPTIONAL)
        self.imported: dict[str, _Import] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name in self.hidden:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def load(self, engine: str) -> _Import:
        if engine not in self.imported:
            self.on_import(engine)
            self.imported[engine] = self._import(engine)
            self.on_import(None)
        return self.imported[engine]

    def _import(self, engine: str) -> _Import:
        try:
            module = importlib.import_module(engine)
            return _Import(module.__version__, module.__file__ or "")
        except Exception as error:
            needed = {name for name in self.hidden if name in f"{error}{error.__context__}"}
            if not needed:
                return _Import(error=_gist(error))
        self.hidden -= needed  # some versions of CatBoost cannot do without pandas
        return self._import(engine)


def serve(pipe: Connection, engines: tuple[str, ...], on_import: Callable[[str | None], None]) -> None:
    """Answers a `Trainer` until the pipe closes. `on_import` is told each engine's name, then None."""
    importer = _LeanImporter(on_import)
    sys.meta_path.insert(0, importer)
    gc.disable()  # imports make no garbage
    for engine in engines:
        importer.load(engine)
    gc.freeze()
    gc.enable()
    while True:
        request = pipe.recv()
        pipe.send(importer.load(request) if isinstance(request, str) else _fit(request, pipe))


def _fit(request: FitRequest, pipe: Connection) -> Ending:
    def derivatives(scores: Floats) -> Any:
        pipe.send(scores)
        if (reply := pipe.recv()) is None:
            raise Stop
        return reply

    try:
        return Ending(scores=BY_NAME[request.engine].fit(request, derivatives))
    except Exception as error:
        return Ending(error=_gist(error))


def _gist(error: Exception) -> str:
    """The first line, without the C++ file and the time."""
    line = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
    for suffix in (".cpp:", ".cc:"):
        line = line.rpartition(suffix)[2]
    return line.lstrip("0123456789: ").strip()[:200]
