"""Watches what the user's code opens: to stop it while the objective is loaded, and to know what cannot be cached."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from gbcheck.findings import Unavailable
from gbcheck.source.project import is_installed

_OUTSIDE = {
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "socket.connect",
    "sqlite3.connect",
    "os.remove",
    "os.rename",
    "shutil.rmtree",
}
_SYSTEM = (
    "/proc/",
    "/sys/",
    "/dev/",
    "/usr/",
    "/etc/",
    sys.prefix + os.sep + "lib",
    sys.base_prefix + os.sep + "lib",
)


class Watch:
    def __init__(self) -> None:
        self.is_loading: Callable[[], bool] = lambda: False
        self.saw_outside = False
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path = arguments[0]
            if isinstance(path, int) or _is_code(os.fsdecode(path)):
                return
            what = f"the file {os.fsdecode(path)}"
        elif event in _OUTSIDE:
            what = f"a call of {event}"
        else:
            return
        if _is_importing():
            return
        self.saw_outside = True
        if self.is_loading():
            raise Unavailable(f"{what}, which gbcheck leaves alone while it loads an objective")


def _is_code(path: str) -> bool:
    return path.endswith((".py", ".pyc", ".ipynb")) or path.startswith((*_SYSTEM, "<")) or is_installed(path)


def _is_importing() -> bool:
    frame: Any = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
