"""`pytest --gbcheck PATH`: each objective as a test item."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from gbcheck import settings
from gbcheck.findings import Problem, UsageError
from gbcheck.render import terminal
from gbcheck.run import session, targets
from gbcheck.testing import failure_text

_VERDICT, _WARNING, _IGNORED = "gbcheck_verdict", "gbcheck_warning", "gbcheck_ignored"


class ObjectiveItem(pytest.Item):
    def __init__(self, *, plan: targets.Plan, project: settings.Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.plan, self.project = plan, project
        self.add_marker("gbcheck")

    def runtest(self) -> None:
        try:
            results = session.run(self.plan, self.project)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if self.plan.jobs and not results.objectives:
            pytest.skip("not an objective")
        # Properties reach the summary from xdist's workers, and the JUnit file.
        for result in results.objectives:
            self.user_properties.append((_VERDICT, result.verdict))
            self.user_properties += [(_IGNORED, finding.code) for finding in result.ignored]
        self.user_properties += [
            (_WARNING, f"{finding.code}: {finding.message}") for finding in results.warnings
        ]
        if not results.ok:
            pytest.fail(failure_text(results), pytrace=False)

    def reportinfo(self) -> tuple[Path, int | None, str]:
        return self.path, self.plan.jobs[0].place.line - 1 if self.plan.jobs else None, self.name


class ObjectiveFile(pytest.File):
    def __init__(
        self, *, plans: dict[str, targets.Plan], project: settings.Settings, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.plans, self.project = plans, project

    def collect(self) -> Iterator[ObjectiveItem]:
        for name, plan in self.plans.items():
            yield ObjectiveItem.from_parent(self, name=name, plan=plan, project=self.project)


class Collection:
    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            report.result += self._files(collector)
        return report

    def _files(self, parent: pytest.Session) -> list[ObjectiveFile]:
        config = parent.config
        try:
            project = settings.load({}, str(config.invocation_params.dir))
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        named = config.getoption("gbcheck")
        plan = targets.plan(named, project)
        if not plan.jobs and not plan.problems and not project.options().allow_empty:
            plan.problems.append(Problem(f"no objective found in {', '.join(named)}"))
        by_file: dict[str, dict[str, targets.Plan]] = {}
        parts = [
            (job.file.path if job.file else job.place.file, job.name, targets.Plan([job]))
            for job in plan.jobs
        ]
        parts += [
            (p.place.file if p.place else named[0].partition("::")[0], "gbcheck", targets.Plan([], [p]))
            for p in plan.problems
        ]
        for path, name, part in parts:
            plans = by_file.setdefault(os.path.abspath(path), {})
            plans[f"{name}[{len(plans) + 1}]" if name in plans else name] = part
        return [
            ObjectiveFile.from_parent(
                parent, path=Path(path), nodeid=_node_id(path, config.rootpath), plans=plans, project=project
            )
            for path, plans in by_file.items()
        ]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [
            report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, ())
        ]
        found = sorted(
            (r.nodeid, key, value)
            for r in reports
            for key, value in getattr(r, "user_properties", ())
            if str(key).startswith("gbcheck_")
        )
        if not found:
            return
        terminalreporter.section("gbcheck")
        for node, key, value in found:
            if key == _WARNING:
                terminalreporter.line(terminal.Style().paint(f"{node}: warning {value}"))
        verdicts = Counter(value for _, key, value in found if key == _VERDICT)
        terminalreporter.line(terminal.tally(verdicts, ignored=sum(key == _IGNORED for _, key, _ in found)))


def _node_id(path: str, root: Path) -> str:
    return (Path(path).relative_to(root) if Path(path).is_relative_to(root) else Path(path)).as_posix()
