"""Sends a live objective to a worker, so that nothing it does can touch the caller's process."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from gbcheck.findings import Place, UsageError
from gbcheck.run.jobs import Job
from gbcheck.run.targets import new_job
from gbcheck.settings import Settings
from gbcheck.source.files import shown_path
from gbcheck.source.project import is_installed


def function_of(target: Any) -> Any:
    """The plain function that does an objective's work."""
    while isinstance(target, functools.partial):
        target = target.func
    for name in ("calc_ders_range", "calc_ders_multi", "py_func", "__func__"):
        target = getattr(target, name, target)
    if inspect.isfunction(target):
        return inspect.unwrap(target)
    return inspect.getattr_static(target, "__call__", None)


def name_of(target: Any) -> str:
    while isinstance(target, functools.partial):
        target = target.func
    name = getattr(target, "__name__", type(target).__name__)
    return f"{type(target.__self__).__name__}.{name}" if inspect.ismethod(target) else name


def job_for(objective: Any, loss: Any, settings: Settings) -> tuple[Job, set[int]]:
    """The job, and the length of each array that the objective or its loss holds."""
    import cloudpickle

    code = getattr(function_of(objective), "__code__", None)
    if code is None and not callable(objective):
        raise UsageError(
            f"a {type(objective).__name__} is not an objective: pass a function or a CatBoost objective"
        )
    if loss is not None and not callable(loss) and not hasattr(loss, "evaluate"):
        raise UsageError(
            f"the loss must be a function, a CatBoost metric or a name, not a {type(loss).__name__}"
        )
    place = Place(shown_path(code.co_filename), code.co_firstlineno) if code else Place("<unknown>", 1)
    job = new_job(name_of(objective), place, settings, code.co_filename if code else None)
    lengths: set[int] = set()

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> None:
            if (
                isinstance(value, list | tuple)
                or hasattr(type(value), "shape")
                and not inspect.isclass(value)
            ):
                with contextlib.suppress(TypeError):
                    lengths.add(len(value))

    stream = io.BytesIO()
    try:
        with _by_value(cloudpickle):
            Pickler(stream).dump((objective, loss))
        job.live = stream.getvalue()
    except Exception as error:
        if sys.platform != "linux":
            raise UsageError(
                f"`{job.name}` holds something that cannot be sent to a worker process: {error}"
            ) from None
        job.live = (
            objective,
            loss,
        )  # such as a DMatrix or a lock: the worker is forked from this process instead
    return job, lengths


@contextlib.contextmanager
def _by_value(cloudpickle: Any) -> Iterator[None]:
    """The user's own modules travel as they are in memory: importing one again would run it, and lose later edits."""
    already = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and isinstance(path := vars(module).get("__file__"), str)
        and path.endswith(".py")
        and not is_installed(path)
        and name == module.__name__
        and name not in already
        and name.partition(".")[0] != "gbcheck"
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
