"""The process in which one objective's code runs."""

from __future__ import annotations

import os
import random
import re
import signal
import sys
import time
import traceback
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from gbcheck.engines.remote import Trainer
from gbcheck.findings import Finding, ObjectiveResult, Place, Unavailable, UsageError
from gbcheck.run import subjects
from gbcheck.run.fingerprints import digest
from gbcheck.run.jobs import Answer, Job
from gbcheck.run.pipeline import Pipeline
from gbcheck.run.subjects import Loaded
from gbcheck.run.watch import Watch
from gbcheck.source.discovery import Discovery
from gbcheck.source.files import SourceFile, shown_path
from gbcheck.source.loader import Loader, missing_package
from gbcheck.source.project import is_installed

_IGNORE = re.compile(r"#\s*gbcheck:\s*ignore\[([^\]]*)\]")
_PULSE_SECONDS = 0.05


def work(job: Job, pipe: Connection, engines: Connection | None) -> None:
    """Sends True as a sign of life, False before it waits for an engine, a Place if it is stopped, and at last an Answer."""
    os.chdir(job.folder)
    sys.path[:], sys.dont_write_bytecode = job.import_path, True
    np.random.seed(job.options.seed)
    random.seed(job.options.seed)
    try:
        pipe.send(_Worker(job, pipe).answer(engines))
    except Exception:
        result = job.blank_result()
        result.unchecked = f"gbcheck itself failed; please report this: {traceback.format_exc(limit=-1)}"
        pipe.send(Answer(result, left_a_fit=True))
    os._exit(0)  # the user's threads and exit handlers must not hold it up


class _Worker:
    def __init__(self, job: Job, pipe: Connection) -> None:
        self.job, self.pipe = job, pipe
        self.discovery = Discovery(job.file) if job.file else None
        self.result = job.blank_result()
        self.watch = Watch()
        self.loaders: list[Loader] = []
        self.last_pulse = time.monotonic()
        signal.signal(signal.SIGTERM, self._say_where)

    def answer(self, engines: Connection | None) -> Answer:
        loaded, trainer = None, Trainer(engines, self._on_wait) if engines else None
        self.pipe.send(True)
        try:
            loaded, pipeline = self._worst_turn()
            result = self.result = pipeline.result
            if loaded.weak and pipeline.case is None:
                return self._answer(None)
            if trainer:
                pipeline.train(trainer, self._accepted(loaded, result))
            pipeline.finish()
        except UsageError as error:
            return Answer(self.result, usage_error=str(error))
        except MemoryError:
            result = self.job.blank_result()
            result.findings = [Finding("objective-raises", "error", "it ran out of memory")]
        except (Unavailable, ImportError) as need:
            result = self.result
            result.unchecked = self._how_to_supply(
                missing_package(need) if isinstance(need, ImportError) else str(need)
            )
            result.findings = [finding for finding in result.findings if finding.code == "wiring"]
        self._place_findings(loaded, result)
        return replace(self._answer(result), left_a_fit=bool(trainer and trainer.is_fitting))

    def _worst_turn(self) -> tuple[Loaded, Pipeline]:
        """Where the file tries several values, the first that fails, or else the first."""
        tried: list[tuple[Loaded, Pipeline]] = []
        while len(tried) < max((loader.turns for loader in self.loaders), default=1):
            result = self.result = self.job.blank_result()
            loaded = self._load(len(tried))
            loaded.subject.pulse = self._pulse
            pipeline = Pipeline(loaded.subject, self.job.options, self.job.table, result)
            pipeline.check_derivatives()
            result.assumed += dict.fromkeys(self.loaders[-1].assumed) if self.loaders else ()
            tried.append((loaded, pipeline))
            if any(finding.severity == "error" for finding in result.findings):
                return tried[-1]
        return tried[0]

    def _load(self, turn: int) -> Loaded:
        if self.discovery is None:
            return subjects.from_object(self.job)
        candidate = self.discovery.select(self.job.selector)[self.job.index]
        horizon = (
            candidate.site.call.step
            if candidate.site and candidate.site.call and not self.job.selector
            else candidate.ref.step
        )
        self.loaders.append(Loader(self.discovery.resolver, horizon, turn))
        self.watch.is_loading = lambda: any(loader.is_loading() for loader in self.loaders)
        return subjects.from_source(self.job, self.discovery, candidate, self.loaders[-1])

    def _pulse(self) -> None:
        if time.monotonic() - self.last_pulse > _PULSE_SECONDS:
            self.last_pulse = time.monotonic()
            self.pipe.send(True)

    def _on_wait(self, is_waiting: bool) -> None:
        """Time spent waiting for an engine is not the objective's."""
        self.pipe.send(not is_waiting)

    def _say_where(self, number: int, frame: Any) -> None:
        known = self._sources()
        own = [
            f
            for f in traceback.extract_stack(frame)
            if f.filename in known
            or not known
            and "gbcheck" not in f.filename
            and not is_installed(f.filename)
        ]
        if own:
            self.pipe.send(self._resolved(Place(own[-1].filename, own[-1].lineno or 1)))
        os._exit(1)

    def _sources(self) -> dict[str, SourceFile]:
        return (
            {path: module.file for path, module in self.discovery.project.modules.items()}
            if self.discovery
            else {}
        )

    def _resolved(self, place: Place) -> Place:
        """A frame's file and line as a place that can be shown."""
        source = subjects.source_of(place.file, self._sources())
        return source.place(place.line) if source else place

    def _how_to_supply(self, need: str) -> str:
        if ". " in need or not self.job.file:
            return f"it needs {need}"
        name = self.job.name.partition(".")[0].replace("<lambda>", "make")
        wanted = re.search(r"a value for `(\w+)`(?: of `(\w+)`)?", need)
        call = (
            f"{(wanted[2] or name).replace('__init__', name)}({wanted[1]}=...)" if wanted else f"{name}(...)"
        )
        method = self.job.name.removeprefix(name)
        return (
            f'it needs {need}. Give the value yourself, as in gbcheck "{shown_path(self.job.file.path)}::{call}{method}", '
            "or pass the live object to gbcheck.check()"
        )

    def _accepted(self, loaded: Loaded | None, result: ObjectiveResult) -> set[str]:
        places = [*loaded.span, *loaded.places.values()] if loaded else []
        comments = [match[1] for place in (*places, result.place) for match in _IGNORE.finditer(place.source)]
        return {
            *self.job.options.ignore,
            *(code.strip() for comment in comments for code in comment.split(",")),
        }

    def _place_findings(self, loaded: Loaded | None, result: ObjectiveResult) -> None:
        places = loaded.places if loaded else {}
        result.place = places.get("objective", result.place)
        accepted, kept = self._accepted(loaded, result), []
        for finding in result.findings:
            finding.place = (
                self._resolved(finding.place) if finding.place else places.get(finding.about, result.place)
            )
            is_ignored = finding.code in accepted or any(
                finding.code in re.split(r"[,\s]+", m[1]) for m in _IGNORE.finditer(finding.place.source)
            )
            (result.ignored if is_ignored else kept).append(finding)
        codes = {finding.code for finding in kept}
        result.findings = [
            finding if finding.caused_by in codes else replace(finding, caused_by=None) for finding in kept
        ]

    def _answer(self, result: ObjectiveResult | None) -> Answer:
        is_unsteady = result and any(
            f.code == "nondeterministic" for f in (*result.findings, *result.ignored)
        )
        is_repeatable = all(loader.repeatable for loader in self.loaders) and not self.watch.saw_outside
        if not self.discovery or not is_repeatable or is_unsteady or (result and result.unchecked):
            return Answer(result)
        sources: dict[str, str | None] = dict.fromkeys(self.discovery.project.absent)
        sources |= {path: digest(file.text) for path, file in self._sources().items() if os.path.isfile(path)}
        modules = {
            name: vars(module).get("__file__")
            for name, module in list(sys.modules.items())
            if hasattr(module, "__dict__")
        }
        packages = [
            path
            for name, path in modules.items()
            if isinstance(path, str)
            and path not in sources
            and name.partition(".")[0] not in sys.stdlib_module_names
            and ("." not in name or not is_installed(path))
        ]
        return Answer(result, sources, sorted(set(packages)))
