"""Hosts, kept for reuse, that run jobs side by side."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import threading
from collections.abc import Callable

from gbcheck.run import fingerprints, processes
from gbcheck.run.host import READY
from gbcheck.run.jobs import Answer, Job, memory_limit

_MOST_HOSTS = 8
_PROGRESS_SECONDS = 0.25


class Host:
    def __init__(self, engines: tuple[str, ...]) -> None:
        self.owner, self.origin = os.getpid(), _origin()
        self.is_ready = False
        self.process = subprocess.Popen(
            processes.python_command("gbcheck.run.host", *engines),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=processes.clean_environment(),
            start_new_session=True,  # Ctrl-C reaches only the caller, which then ends it
        )

    def is_usable(self) -> bool:
        return self.owner == os.getpid() and self.process.poll() is None and self.origin == _origin()

    def run(self, job: Job) -> Answer:
        assert self.process.stdin and self.process.stdout
        request = pickle.dumps(job)
        try:
            self.is_ready = self.is_ready or any(line.endswith(READY) for line in self.process.stdout)
            self.process.stdin.write(request)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.kill()
            return job.unchecked("gbcheck's worker ended unexpectedly; `python -c 'import numpy'` must work")

    def kill(self) -> None:
        """Ends it with all that it, or the user's code, has started."""
        if self.owner != os.getpid():
            return
        if self.process.returncode is None:
            processes.kill_family(self.process.pid)
            self.process.wait()
        for stream in filter(None, (self.process.stdin, self.process.stdout)):
            with contextlib.suppress(OSError):
                stream.close()


def _origin() -> object:
    """A host keeps what it has imported, so it is replaced when a package or the environment changes."""
    return processes.clean_environment(), fingerprints.installation()


_idle: list[Host] = []
_idle_lock = threading.Lock()


def _take(engines: tuple[str, ...]) -> Host:
    with _idle_lock:
        while _idle:
            host = _idle.pop()
            if host.is_usable():
                return host
            host.kill()
    return Host(engines)


def warm(engines: tuple[str, ...]) -> None:
    """Starts a host now, to be ready when the jobs are."""
    _idle.append(_take(engines))


@atexit.register
def shut_down() -> None:
    while _idle:
        _idle.pop().kill()


class _Batch:
    """Jobs shared out among threads, each of which only waits for its own host."""

    def __init__(self, jobs: list[Job]) -> None:
        self.pending = list(enumerate(jobs))[::-1]
        self.done: queue.SimpleQueue[tuple[int, Answer] | Exception] = queue.SimpleQueue()
        self.hosts: list[Host] = []
        self.lock = threading.Lock()

    def serve(self) -> None:
        host = None
        try:
            while True:
                with self.lock:
                    if not self.pending:
                        return
                    index, job = self.pending.pop()
                    if host is None or host.process.returncode is not None:
                        host = _take(job.engines)
                        self.hosts.append(host)
                self.done.put((index, host.run(job)))
        except Exception as error:
            self.done.put(error)

    def abandon(self) -> None:
        with self.lock:
            self.pending.clear()
        for host in self.hosts:
            host.kill()


def _host_count(jobs: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A host costs about as much to start as two jobs take.
    return min(cores, _MOST_HOSTS, (jobs + 1) // 2)


def run_all(jobs: list[Job], on_done: Callable[[int], None] = lambda count: None) -> list[Answer]:
    """The answers, in the order of the jobs."""
    memory_limit()  # a bad value is refused here, where the user can see why
    batch = _Batch(jobs)
    answers: dict[int, Answer] = {}
    try:
        for _ in range(_host_count(len(jobs))):
            threading.Thread(target=batch.serve, daemon=True).start()
        while len(answers) < len(jobs):
            with contextlib.suppress(queue.Empty):
                finished = batch.done.get(timeout=_PROGRESS_SECONDS)
                if isinstance(finished, Exception):
                    raise finished
                answers[finished[0]] = finished[1]
            on_done(len(answers))
    except BaseException:
        batch.abandon()
        raise
    _idle.extend(batch.hosts)
    return [answers[index] for index in range(len(jobs))]
