"""A clean Python process that holds one lane. It reads pickled jobs on stdin and writes answers to stdout."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys


def main() -> None:
    engines, parent = tuple(sys.argv[1:]), os.getppid()
    jobs, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    gc.disable()  # imports make no garbage, and collecting during them is a tenth of their time
    from gbcheck.run.lane import Lane, start_method

    def end_if_orphaned() -> None:
        if os.getppid() != parent and hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)

    lane = Lane(start_method(), end_if_orphaned)
    if engines:
        lane.warm(engines)
    import gbcheck.run.worker  # noqa: F401 (loaded once here, not in every forked worker)

    gc.freeze()
    gc.enable()
    try:
        while True:
            pickle.dump(lane.run(pickle.load(jobs)), answers)
            answers.flush()
    except (EOFError, BrokenPipeError):
        lane.close()
        end_if_orphaned()


if __name__ == "__main__":
    main()
