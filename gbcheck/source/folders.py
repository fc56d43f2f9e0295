"""Lists the scripts and notebooks under a folder, as git would see them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from gbcheck import names as naming
from gbcheck.source.project import ancestors

_SKIPPED = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
# Every rule of discovery needs one of these words. Looking for them is far quicker than parsing.
_ENGINE_WORDS = (
    "lightgbm",
    "xgboost",
    "catboost",
    "lgb",
    "xgb",
    "calc_ders",
    "get_label",
    "get_float_info",
    "dmatrix",
)
_TWO_PARAMETERS = re.compile(
    r"(?:def +(\w+) *\(|lambda )\s*(?:(?:self|cls)\s*,\s*)?(\w+)[^,()]*(?:\[[^()]*?\][^,()]*)?,\s*(\w+)"
)


class Excludes:
    """Patterns in gitignore syntax, relative to one folder."""

    def __init__(self, root: str, patterns: Sequence[str]) -> None:
        self.root, self.spec = os.path.join(root, ""), _compiled(patterns) if patterns else None

    def decides(self, path: str) -> bool | None:
        """True if excluded, False if included again by a `!` pattern, None if no pattern applies."""
        return (
            self.spec.check_file(path.removeprefix(self.root)).include
            if self.spec and path.startswith(self.root)
            else None
        )

    def matches(self, path: str) -> bool:
        return bool(self.decides(path))


def _compiled(patterns: Sequence[str]) -> Any:
    import pathspec

    def is_valid(pattern: str) -> bool:
        try:
            pathspec.GitIgnoreSpec.from_lines([pattern])
        except ValueError:
            return False  # git passes over such a line too
        return True

    return pathspec.GitIgnoreSpec.from_lines(filter(is_valid, patterns))


def _gitignore(folder: str) -> list[Excludes]:
    try:
        with open(os.path.join(folder, ".gitignore"), encoding="utf-8-sig", errors="replace") as stream:
            return [Excludes(folder, stream.read().splitlines())]
    except OSError:
        return []


def walk(top: str, excluded: Excludes) -> Iterator[str]:
    top = os.path.abspath(top)
    above = [rules for folder in reversed(ancestors(top)[1:]) for rules in _gitignore(folder)]
    # A folder that was asked for by name is checked even if git ignores it.
    inherited = {top: [] if _is_ignored(os.path.join(top, ""), above) else above}
    for folder, subfolders, names in os.walk(top):
        rules = inherited.pop(folder) + (_gitignore(folder) if ".gitignore" in names else [])
        if folder != top and _ENVIRONMENT_MARKS & {*names, *subfolders}:
            subfolders.clear()
            continue

        def is_wanted(
            name: str, suffix: str = "", folder: str = folder, rules: list[Excludes] = rules
        ) -> bool:
            return not name.startswith(".") and not _is_ignored(
                os.path.join(folder, name) + suffix, [*rules, excluded]
            )

        subfolders[:] = sorted(name for name in subfolders if name not in _SKIPPED and is_wanted(name, "/"))
        inherited |= {os.path.join(folder, name): rules for name in subfolders}
        paths = (
            os.path.join(folder, name)
            for name in sorted(names)
            if name.lower().endswith((".py", ".ipynb")) and is_wanted(name)
        )
        yield from filter(os.path.isfile, paths)


def _is_ignored(path: str, rules: list[Excludes]) -> bool:
    return next((verdict for rule in reversed(rules) if (verdict := rule.decides(path)) is not None), False)


def may_hold_objective(text: str) -> bool:
    lowered = text.lower()
    if any(word in lowered for word in _ENGINE_WORDS):
        return True
    for function, first, second in _TWO_PARAMETERS.findall(text):
        if {naming.role(first), naming.role(second)} in ({"label", "score"}, {"score", "dataset"}):
            return True
        if "hess" in lowered and (
            function == "__call__" or naming.words(function) & {"obj", "objective", "fobj", "loss"}
        ):
            return True
    return False
