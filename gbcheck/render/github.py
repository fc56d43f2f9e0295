"""Annotations for GitHub Actions."""

from __future__ import annotations

from gbcheck.findings import Place, Results
from gbcheck.render.terminal import summary

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(results: Results) -> str:
    lines = [_annotation("error", problem.place, "gbcheck", problem.message) for problem in results.problems]
    for result in results.objectives:
        if result.unchecked:
            lines.append(
                _annotation("error", result.place, "unchecked", f"{result.name}: {result.unchecked}")
            )
        for finding in result.findings:
            details = [
                finding.witness,
                finding.cause and f"cause: {finding.cause}",
                finding.help and f"help: {finding.help}",
            ]
            text = "\n".join(filter(None, [f"{result.name}: {finding.message}", *details]))
            lines.append(
                _annotation(_LEVELS[finding.severity], finding.place or result.place, finding.code, text)
            )
    return "\n".join([*lines, summary(results)])


def _annotation(level: str, place: Place | None, title: str, message: str) -> str:
    properties: dict[str, object] = {}
    if place and place.cell is None:
        properties = {"file": place.file, "line": place.line}
    elif place:
        # A line of a cell is not a line of the notebook's JSON.
        properties, message = {"file": place.file}, f"cell {place.cell}, line {place.line}: {message}"
    listed = ",".join(
        f"{key}={str(value).translate(_IN_PROPERTY)}"
        for key, value in (properties | {"title": title}).items()
    )
    return f"::{level} {listed}::{message.translate(_IN_MESSAGE)}"
