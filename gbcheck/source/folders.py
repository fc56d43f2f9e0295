"""Lists the scripts and notebooks under a folder, as git would see them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from gbcheck import names as naming
from gbcheck.source.project import ancestors

_SKIPPED = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
# Every rule of discovery needs one of these words. Looking for them is far quicker than parsing.
_ENGINE_WORDS = re.compile(r"lightgbm|xgb|catboost|\blgb|lgbm|calc_ders|get_label\b|get_float_info|dmatrix")
_RETURNS_DERIVATIVES = re.compile(r"return\b[^\n]*,[^\n]*hess")
_SIGNATURE = re.compile(r"(?:\bdef +(\w+) *\(|\blambda )(?=(.{1,300}))", re.DOTALL)
_NOT_A_PARAMETER = re.compile(r"#.*|\[[^][]*\]|\([^()]*\)")
_TWO_PARAMETERS = re.compile(r"\s*(?:(?:self|cls)\s*,\s*)?(\w+)[^,()]*,\s*(\w+)")


class Excludes:
    """Patterns in gitignore syntax, relative to one folder."""

    def __init__(self, root: str, patterns: Sequence[str]) -> None:
        self.root, self.spec = os.path.join(root, ""), _compiled(patterns) if patterns else None

    def decides(self, path: str) -> bool | None:
        """True if excluded, False if included again by a `!` pattern, None if no pattern applies."""
        if not self.spec or not path.startswith(self.root):
            return None
        return self.spec.check_file(path.removeprefix(self.root)).include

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


def _git_rules(folder: str) -> list[Excludes]:
    rules = []
    for name in (os.path.join(".git", "info", "exclude"), ".gitignore"):
        path = os.path.join(folder, name)
        with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as stream:
            lines = [line for line in stream.read().splitlines() if not line.startswith("#")]
            rules.append(Excludes(folder, lines))
    return rules


def walk(top: str, excluded: Excludes) -> Iterator[str]:
    top = os.path.abspath(top)
    above = [rules for folder in reversed(ancestors(top)[1:]) for rules in _git_rules(folder)]
    # A folder that was asked for by name is checked even if git ignores it.
    inherited = {top: [] if _is_ignored(os.path.join(top, ""), above) else above}
    for folder, subfolders, names in os.walk(top):
        rules = inherited.pop(folder) + _git_rules(folder)
        if folder != top and _ENVIRONMENT_MARKS & {*names, *subfolders}:
            subfolders.clear()
            continue
        in_force = [*rules, excluded]
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if name not in _SKIPPED and _is_wanted(folder, f"{name}/", in_force)
        ]
        inherited |= {os.path.join(folder, name): rules for name in subfolders}
        for name in sorted(names):
            path = os.path.join(folder, name)
            if (
                name.lower().endswith((".py", ".ipynb"))
                and _is_wanted(folder, name, in_force)
                and os.path.isfile(path)
            ):
                yield path


def _is_wanted(folder: str, name: str, rules: list[Excludes]) -> bool:
    return not name.startswith(".") and not _is_ignored(os.path.join(folder, name), rules)


def _is_ignored(path: str, rules: list[Excludes]) -> bool:
    return next((verdict for rule in reversed(rules) if (verdict := rule.decides(path)) is not None), False)


def may_hold_objective(text: str) -> bool:
    lowered = text.lower()
    if _ENGINE_WORDS.search(lowered) or _RETURNS_DERIVATIVES.search(lowered):
        return True
    mentions_hessian = "hess" in lowered
    for function, rest in _SIGNATURE.findall(text):
        parameters = _TWO_PARAMETERS.match(_NOT_A_PARAMETER.sub("", rest))
        roles = set(map(naming.role, parameters.groups())) if parameters else None
        if roles in ({"label", "score"}, {"score", "dataset"}):
            return True
        if (
            roles
            and mentions_hessian
            and naming.words(function) & {"call", "obj", "objective", "fobj", "loss"}
        ):
            return True
    return False
