"""Runs planned jobs, from the cache where it can, and gathers the results."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from gbcheck.findings import Problem, Results, UsageError
from gbcheck.run.cache import Cache
from gbcheck.run.jobs import Answer, Job
from gbcheck.run.targets import Plan
from gbcheck.settings import Options, Settings
from gbcheck.version import __version__

Progress = Callable[[int, int], None]


def run(
    plan: Plan, settings: Settings, on_progress: Progress = lambda done, total: None, *, raises: bool = False
) -> Results:
    """With `raises`, an option that does not suit an objective is a UsageError, not an unchecked objective."""
    options = settings.options()
    cache = Cache(settings.root) if options.cache else None
    answers = [cache.get(job) if cache and job.file and job.table is None else None for job in plan.jobs]
    missing = [index for index, answer in enumerate(answers) if answer is None]
    if missing:
        for index, answer in zip(
            missing, _fresh([plan.jobs[i] for i in missing], cache, on_progress), strict=True
        ):
            answers[index] = answer
    if raises and (
        refusal := next((answer.usage_error for answer in answers if answer and answer.usage_error), None)
    ):
        raise UsageError(refusal)
    return gathered(plan, [answer for answer in answers if answer], options)


def gathered(plan: Plan, answers: list[Answer], options: Options) -> Results:
    results = Results(problems=list(plan.problems), strict=options.strict, seed=options.seed)
    for answer in answers:
        if answer.result:
            answer.result.unchecked = answer.usage_error or answer.result.unchecked
            answer.result.versions |= {"gbcheck": __version__, "python": sys.version.split()[0]}
            results.objectives.append(answer.result)
    if not results.objectives and not results.problems and not options.allow_empty:
        results.problems.append(
            Problem("no objective found. Name one as FILE::name, or allow this with --allow-empty")
        )
    return results


def _fresh(jobs: list[Job], cache: Cache | None, on_progress: Progress) -> list[Answer]:
    from gbcheck.run import pool

    is_forked = isinstance(jobs[0].live, tuple)
    if not is_forked:
        pool.warm(jobs[0].options.engines if jobs[0].options.fit else ())
    cacheable = [job.file is not None and job.table is None for job in jobs]
    tables: dict[object, Any] = {}
    for job in jobs:
        job.table = job.table or _table(job.options, tables)
    if is_forked:
        from gbcheck.run.lane import Lane

        with contextlib.closing(Lane("fork")) as lane:
            return [lane.run(job) for job in jobs]
    answers = pool.run_all(jobs, lambda done: on_progress(done, len(jobs)))
    if cache:
        for job, answer, keep in zip(jobs, answers, cacheable, strict=True):
            if keep:
                cache.put(job, answer)
        cache.trim()
    return answers


def _table(options: Options, known: dict[object, Any]) -> Any:
    if not options.data:
        if options.target or options.weight or options.group or options.offset:
            raise UsageError(
                "--target, --weight, --group and --offset name columns of a table: give it with --data"
            )
        return None
    if not options.target:
        raise UsageError("--data needs --target, the column with the labels")
    columns = {
        "target": options.target,
        "weight": options.weight,
        "group": options.group,
        "offset": options.offset,
    }
    key = (options.data, options.seed, *columns.values())
    if key not in known:
        from gbcheck.data.table_file import read_table

        known[key] = read_table(options.data, seed=options.seed, **columns)  # type: ignore[arg-type]
    return known[key]
