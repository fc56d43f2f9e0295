"""A clean Python process that holds one lane. It reads pickled jobs on stdin and writes answers to stdout."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import sys

from gbcheck.run import processes

READY = b"gbcheck host ready\n"  # what comes before this was printed while Python started


def main() -> None:
    engines, parent = tuple(sys.argv[1:]), os.getppid()
    jobs, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.write(answers.fileno(), READY)
    gc.disable()  # imports make no garbage, and collecting during them is a tenth of their time
    from gbcheck.run.lane import Lane, start_method

    def end_if_orphaned() -> None:
        if os.getppid() != parent:
            raise BrokenPipeError

    processes.adopt_orphans()
    lane = Lane(start_method(), end_if_orphaned, is_in_host=True)
    with contextlib.closing(lane), contextlib.suppress(EOFError, BrokenPipeError):
        if engines:
            lane.warm(engines)
        if start_method() == "fork":
            import gbcheck.run.worker  # noqa: F401 (loaded once here, not in every worker)
        gc.freeze()
        gc.enable()
        while True:
            pickle.dump(lane.run(pickle.load(jobs)), answers)
            answers.flush()
