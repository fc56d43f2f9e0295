"""Trains in a process of its own, which asks for derivatives over a pipe once a round.

No user code runs there, so it can import the engines without the large packages that they only use when
present, and an engine's crash cannot be mistaken for the objective's.
"""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from gbcheck.engines import BY_NAME
from gbcheck.engines.contract import Derivatives, FitRequest
from gbcheck.hints import ENGINE_TITLES
from gbcheck.numerics.arrays import Floats

_HIDDEN = {
    "pandas",
    "sklearn",
    "matplotlib",
    "pyarrow",
    "polars",
    "dask",
    "graphviz",
    "plotly",
    "IPython",
    "ipywidgets",
    "numba",
}


class EngineMissing(Exception):
    pass


class Stop(Exception):
    """Raised by a `Derivatives` callback to end the fit."""


@dataclass
class Ending:
    scores: Floats | None = None
    error: str | None = None


class Trainer:
    """The objective's end of the pipe."""

    def __init__(self, pipe: Connection, on_wait: Callable[[bool], None]) -> None:
        self.pipe, self.on_wait = pipe, on_wait
        self.is_fitting = False
        self.versions: dict[str, str] = {}
        self.is_broken = False

    def require(self, engine: str) -> None:
        if self.is_broken:
            raise EngineMissing(
                f"{ENGINE_TITLES[engine]} was not tried, since an engine killed the training process"
            )
        if engine not in self.versions:
            try:
                self.pipe.send(engine)
                version, error = self._receive()
            except (EOFError, OSError):
                self.is_broken, error = True, "importing it killed the process"
            if error:
                raise EngineMissing(
                    f"{ENGINE_TITLES[engine]} cannot be loaded ({error}). Install it with {BY_NAME[engine].SPEC.install}"
                )
            self.versions[engine] = version

    def fit(self, request: FitRequest, derivatives: Derivatives) -> Ending:
        self.is_fitting = True
        try:
            self.pipe.send(request)
            while not isinstance(message := self._receive(), Ending):
                try:
                    self.pipe.send(derivatives(message))
                except Stop:
                    self.pipe.send(None)
        except (EOFError, ConnectionError):
            self.is_broken = True
            return Ending(error="the engine killed its process")
        self.is_fitting = False
        return message

    def _receive(self) -> Any:
        if not self.pipe.poll(0.005):
            self.on_wait(True)
            self.pipe.poll(None)
            self.on_wait(False)
        return self.pipe.recv()


class _Hider:
    """Makes the engines' optional packages look uninstalled."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name in _HIDDEN:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def serve(pipe: Connection, engines: tuple[str, ...]) -> None:
    sys.meta_path.insert(0, _Hider())
    loaded = {engine: _load(engine) for engine in engines}
    gc.freeze()
    gc.enable()

    def derivatives(scores: Floats) -> Any:
        pipe.send(scores)
        if (reply := pipe.recv()) is None:
            raise Stop
        return reply

    while True:
        request = pipe.recv()
        if isinstance(request, str):
            pipe.send(loaded.get(request) or loaded.setdefault(request, _load(request)))
            continue
        try:
            ending = Ending(scores=BY_NAME[request.engine].fit(request, derivatives))
        except Exception as error:
            ending = Ending(error=_gist(error))
        pipe.send(ending)


def _load(engine: str) -> tuple[str, str | None]:
    try:
        return importlib.import_module(engine).__version__, None
    except Exception as error:
        if "pandas" not in _HIDDEN or "pandas" not in f"{error}{error.__context__}":
            return "", _gist(error)
    _HIDDEN.remove("pandas")  # only some versions of CatBoost can do without it
    return _load(engine)


def _gist(error: Exception) -> str:
    """The first line, without the C++ file and the time."""
    line = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
    return line.rpartition(".cpp:")[2].rpartition(".cc:")[2].lstrip("0123456789: ").strip()[:200]
