"""Hosts, kept for reuse, that run jobs side by side."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable

from gbcheck.run.jobs import Answer, Job

_MOST_HOSTS = 8
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
# -P keeps the working folder off the path, so that a user's xgboost.py or random.py shadows nothing.
_LAUNCH = f"import sys; sys.path.append({_PACKAGE_PARENT!r}); from gbcheck.run.host import main; main()"


class Host:
    def __init__(self, engines: tuple[str, ...]) -> None:
        self.owner, self.environment = os.getpid(), _environment()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _LAUNCH, *engines],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.environment,
            start_new_session=True,
        )

    def run(self, job: Job) -> Answer:
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(pickle.dumps(job))
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.kill()
            result = job.blank_result()
            result.unchecked = "gbcheck's worker ended unexpectedly; `python -c 'import numpy'` must work"
            return Answer(result)

    def kill(self) -> None:
        """Ends it with all that it, or the user's code, has started."""
        if self.owner != os.getpid() or self.process.returncode is not None:
            return
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self.process.pid, signal.SIGKILL)
            else:
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(self.process.pid)], capture_output=True)
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout):
            with contextlib.suppress(OSError):
                assert stream
                stream.close()


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return kept | dict.fromkeys(_THREAD_LIMITS, "1") | {"PYTHONHASHSEED": "0"}


_idle: list[Host] = []
_lock = threading.Lock()


def _take(engines: tuple[str, ...]) -> Host:
    with _lock:
        while _idle:
            host = _idle.pop()
            if (
                host.owner == os.getpid()
                and host.environment == _environment()
                and host.process.poll() is None
            ):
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


def _engines(job: Job) -> tuple[str, ...]:
    return job.options.engines if job.options.fit else ()


def run_all(jobs: list[Job], on_done: Callable[[int], None] = lambda count: None) -> list[Answer]:
    """The answers, in the order of the jobs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A host costs about as much to start as two jobs take.
    hosts = [_take(_engines(jobs[0])) for _ in range(min(cores, _MOST_HOSTS, (len(jobs) + 1) // 2))]
    pending = iter(list(enumerate(jobs)))
    done: queue.SimpleQueue[tuple[int, Answer]] = queue.SimpleQueue()
    stopped = threading.Event()

    def serve(slot: int) -> None:
        for index, job in pending:
            if stopped.is_set():
                return
            if hosts[slot].process.returncode is not None:
                hosts[slot] = Host(_engines(job))
            done.put((index, hosts[slot].run(job)))

    answers: dict[int, Answer] = {}
    try:
        for slot in range(len(hosts)):
            threading.Thread(target=serve, args=(slot,), daemon=True).start()
        while len(answers) < len(jobs):
            with contextlib.suppress(queue.Empty):
                answers.update([done.get(timeout=0.25)])
            on_done(len(answers))
    except BaseException:
        stopped.set()
        for host in hosts:
            host.kill()
        raise
    _idle.extend(hosts)
    return [answers[index] for index in range(len(jobs))]
