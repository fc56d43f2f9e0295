"""Runs jobs one after another, each in a new process that can be killed, beside one process for the engines."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from gbcheck.engines import remote
from gbcheck.findings import Finding, Place
from gbcheck.run.jobs import Answer, Job

MEMORY_LIMIT = 4 * 2**30
_POLL_SECONDS = 0.1


def start_method() -> str:
    """Forking is quick, and safe here because a lane has never run an engine. macOS and Windows must spawn."""
    return os.environ.get("GBCHECK_START_METHOD") or ("fork" if sys.platform == "linux" else "spawn")


def _silence() -> None:
    """Nothing that the user's code or an engine prints may reach the report, and nothing may wait for input."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    sys.stdin = open(os.devnull)  # noqa: SIM115
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8", errors="replace")  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")


def _work(job: Job, pipe: Connection, engines: Connection | None) -> None:
    # Imported late, so that a new lane can start on the engines first.
    from gbcheck.run.worker import work

    _silence()
    work(job, pipe, engines)


def _serve(pipe: Connection, other_end: Connection, engines: tuple[str, ...]) -> None:
    other_end.close()
    _silence()
    with contextlib.suppress(EOFError, ConnectionError):
        remote.serve(pipe, engines)
    os._exit(0)


class Lane:
    def __init__(self, method: str, on_poll: Callable[[], None] = lambda: None) -> None:
        self.context: Any = multiprocessing.get_context(method)
        self.on_poll = on_poll
        self.server: Any = None
        self.engines: Connection | None = None

    def warm(self, engines: tuple[str, ...]) -> None:
        """Starts importing the engines, if that has not been done."""
        if self.server is None or not self.server.is_alive():
            self.engines, theirs = self.context.Pipe()
            self.server = self.context.Process(target=_serve, args=(theirs, self.engines, engines))
            self.server.start()
            theirs.close()

    def close(self) -> None:
        if self.server is not None:
            self.server.kill()
            self.server.join()
            self.server = None

    def run(self, job: Job) -> Answer:
        if job.options.fit:
            self.warm(job.options.engines)
        ours, theirs = self.context.Pipe(duplex=False)
        process = self.context.Process(
            target=_work, args=(job, theirs, self.engines if job.options.fit else None)
        )
        process.start()
        theirs.close()
        try:
            answer = self._supervise(job, process, ours)
        finally:
            process.kill()
            process.join()
            ours.close()
        if isinstance(answer, Finding):
            result = job.blank_result()
            answer.place = answer.place or job.place
            (result.ignored if answer.code in job.options.ignore else result.findings).append(answer)
            result.unchecked = "the check was cut short" if result.ignored else None
            answer = Answer(result, left_a_fit=True)
        if answer.left_a_fit:
            self.close()
        return answer

    def _supervise(self, job: Job, process: Any, pipe: Connection) -> Answer | Finding:
        started = heard = checked = time.monotonic()
        is_timed = False
        while True:
            try:
                if pipe.poll(_POLL_SECONDS):
                    if isinstance(message := pipe.recv(), Answer):
                        return message
                    heard, is_timed = time.monotonic(), bool(message)
                elif not process.is_alive() and not pipe.poll():
                    raise EOFError
            except (EOFError, OSError):
                process.join(1)
                return Finding(
                    "objective-raises", "error", f"it ended its process ({_ending(process.exitcode)})"
                )
            now = time.monotonic()
            if now - checked < _POLL_SECONDS:
                continue
            checked = now
            self.on_poll()
            if now - started > 0.7 and _memory(process.pid) > MEMORY_LIMIT:
                message = f"it was stopped after taking more than {MEMORY_LIMIT // 2**30} GB of memory"
                return Finding("objective-raises", "error", message, place=_where(process, pipe))
            if now - heard > job.options.timeout and is_timed:
                message = f"one call did not return within {job.options.timeout:g} seconds"
                help = "look for a loop that never ends; if it is only slow, raise --timeout"
                return Finding("objective-hangs", "error", message, help=help, place=_where(process, pipe))


def _memory(pid: int) -> int:
    import psutil

    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def _where(process: Any, pipe: Connection) -> Place | None:
    """Asks a worker where it is, which also ends it."""
    process.terminate()
    with contextlib.suppress(EOFError, OSError):
        while pipe.poll(0.5):
            if isinstance(message := pipe.recv(), Place):
                return message
    return None


def _ending(code: int | None) -> str:
    return signal.Signals(-code).name if code and -code in set(signal.Signals) else f"exit code {code}"
