"""`gbcheck.check`: the pipeline from Python."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from gbcheck import settings
from gbcheck.findings import Repair, Results, Trial, UsageError
from gbcheck.render import json, terminal
from gbcheck.run import live, session, targets


class Report(Results):
    """Prints as the command line does, and shows itself as a page in Jupyter."""

    @property
    def verdict(self) -> str:
        """The worst of its objectives': "fail", "unchecked", "warn" or "pass"."""
        verdicts = {result.verdict for result in self.objectives} | (
            {"unchecked"} if self.problems else set()
        )
        return next((verdict for verdict in ("fail", "unchecked", "warn") if verdict in verdicts), "pass")

    @property
    def trials(self) -> list[Trial]:
        return [trial for result in self.objectives for trial in result.trials]

    @property
    def repairs(self) -> list[Repair]:
        return [repair for result in self.objectives for repair in result.repairs]

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return json.document(self)

    def to_html(self) -> str:
        """What `--html` writes."""
        from gbcheck.render.html import page

        return page(self)

    def _repr_html_(self) -> str:
        from gbcheck.render.html import fragment

        return fragment(self)

    def __repr__(self) -> str:
        return terminal.render(self)


def check(
    objective: Any,
    loss: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    weight: Any = None,
    group: Any = None,
    offset: Any = None,
    task: str | None = None,
    interface: str | None = None,
    engines: str | Sequence[str] | None = None,
    fit: bool | None = None,
    rounds: int | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    ignore: str | Sequence[str] | None = None,
    strict: bool | None = None,
    cache: bool | None = None,
    project: str | os.PathLike[str] | None = None,
) -> Report:
    """Checks a function, a CatBoost objective, or a target as the command line takes it.

    `loss` is a function or a name. With `X` and `y`, probes and trials use those rows. The other keywords
    are the command line's options. `project` is a folder whose `[tool.gbcheck]` settings apply.
    Faults of the objective are findings of the report; a bad argument raises `UsageError`.
    """
    given = {
        "task": task,
        "interface": interface,
        "engines": engines,
        "fit": fit,
        "rounds": rounds,
        "seed": seed,
    }
    given |= {
        "params": params and dict(params),
        "timeout": timeout,
        "ignore": ignore,
        "strict": strict,
        "cache": cache,
    }
    given["loss"] = loss if isinstance(loss, str) else None
    chosen = (
        settings.load(given, os.fspath(project))
        if project
        else settings.Settings(os.getcwd(), given=settings.validated(given))
    )
    if (X is None) != (y is None) or (
        X is None and any(part is not None for part in (weight, group, offset))
    ):
        raise UsageError("give both X and y, or neither; weight, group and offset need them too")
    live_loss = None if isinstance(loss, str) else loss
    if isinstance(objective, str | os.PathLike):
        if live_loss is not None:
            raise UsageError("with a file as the target, give the loss by its name")
        plan, row_counts = targets.plan([os.fspath(objective)], chosen), set()
    else:
        job, row_counts = live.job_for(objective, live_loss, chosen)
        plan = targets.Plan([job])
    if X is not None:
        from gbcheck.data.table_arrays import from_arrays

        keep_all = hasattr(y, "__len__") and len(y) in row_counts
        table = from_arrays(
            X, y, weight=weight, group=group, offset=offset, seed=chosen.options().seed, keep_all=keep_all
        )
        for job in plan.jobs:
            job.table = table
    report = Report(**vars(session.run(plan, chosen, raises=True)))
    report.command = f"gbcheck.check({', '.join(result.name for result in report.objectives[:1])}, ..., seed={report.seed})"
    return report
