"""The options of a run, and `[tool.gbcheck]` in pyproject.toml."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any

from gbcheck.catalogue import CATALOGUE
from gbcheck.findings import UsageError
from gbcheck.hints import ENGINES

TASKS = (
    "regression",
    "positive",
    "count",
    "binary",
    "multiclass",
    "multi-output",
    "distributional",
    "ranking",
    "survival",
)
INTERFACES = ("lightgbm", "xgboost", "sklearn", "catboost")
MAX_ROUNDS = 5000


@dataclass(frozen=True)
class Options:
    loss: str | None = None
    task: str | None = None
    interface: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    engines: tuple[str, ...] = ENGINES
    fit: bool = True
    data: str | None = None
    target: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    offset: str | None = None
    rounds: int = 30
    params: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    timeout: float = 30.0
    ignore: tuple[str, ...] = ()
    strict: bool = False
    allow_empty: bool = False
    cache: bool = True
    exclude: tuple[str, ...] = ()


_TYPES: dict[str, Any] = {
    **dict.fromkeys(("loss", "task", "interface", "data", "weight", "group", "offset"), str),
    **dict.fromkeys(("engines", "target", "ignore", "exclude"), tuple),
    **dict.fromkeys(("fit", "strict", "allow_empty", "cache"), bool),
    **{"arguments": dict, "params": dict, "rounds": int, "seed": int, "timeout": (int, float)},
}
_WHOLE_RUN = ("strict", "allow_empty", "cache", "exclude")
_CHOICES = {"task": TASKS, "interface": INTERFACES, "engines": ENGINES, "ignore": tuple(CATALOGUE)}
_RANGES = {"rounds": (1, MAX_ROUNDS), "seed": (0, 2**31 - 10), "timeout": (0.01, 86400)}
_KINDS = {str: "text", tuple: "a list of text", bool: "true or false", dict: "a table", int: "a whole number"}


@dataclass(frozen=True)
class Settings:
    """A project's settings, and what the caller gave, which wins over them."""

    root: str
    defaults: dict[str, Any] = field(default_factory=dict)
    objectives: dict[str, dict[str, Any]] = field(default_factory=dict)  # by "file", "file::name" or "name"
    given: dict[str, Any] = field(default_factory=dict)

    def options(self, path: str | None = None, names: tuple[str, ...] = ()) -> Options:
        """The options for the whole run, or for one objective."""
        layers = [self.defaults]
        for key, values in sorted(self.objectives.items(), key=lambda item: "::" in item[0]):
            file, _, name = (
                key.partition("::") if "::" in key or key.endswith((".py", ".ipynb")) else ("", "", key)
            )
            in_file = not file or (
                path is not None and os.path.normpath(os.path.join(self.root, file)) == path
            )
            if in_file and (not name or name in names) and (path or names):
                layers.append(values)
        options = Options()
        for layer in (*layers, self.given):
            added = {
                "ignore": options.ignore + layer.get("ignore", ()),
                "params": options.params | layer.get("params", {}),
            }
            options = replace(options, **{**layer, **added})
        return options


def did_you_mean(word: str, known: Any) -> str:
    import difflib

    return "".join(f"; did you mean `{match}`?" for match in difflib.get_close_matches(word, list(known), 1))


def validated(values: dict[str, Any], where: str = "") -> dict[str, Any]:
    """The values under the names and types of `Options`."""
    clean = {}
    for key, value in values.items():
        if value is None:
            continue
        name = key.replace("-", "_")
        if name not in _TYPES:
            known = [known.replace("_", "-") if where else known for known in (*_TYPES, "objectives")]
            raise UsageError(f"{where}unknown setting `{key}`{did_you_mean(key, known)}")
        kind = _TYPES[name]
        if kind is tuple and isinstance(value, str | list | set):
            value = (value,) if isinstance(value, str) else tuple(value)
        is_flag = isinstance(value, bool) and kind is not bool
        if (
            not isinstance(value, kind)
            or is_flag
            or kind is tuple
            and not all(isinstance(item, str) for item in value)
        ):
            raise UsageError(f"{where}`{key}` must be {_KINDS.get(kind, 'a number')}, not {value!r}")
        for item in (value if kind is tuple else [value]) if name in _CHOICES else ():
            if item not in _CHOICES[name]:
                hint = did_you_mean(item, _CHOICES[name]) or f"; choose from {', '.join(_CHOICES[name])}"
                raise UsageError(f"{where}`{item}` is not a valid value for `{key}`{hint}")
        if name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
            raise UsageError(
                f"{where}`{key}` must be from {_RANGES[name][0]} to {_RANGES[name][1]}, not {value}"
            )
        if name == "engines" and not value:
            raise UsageError(f"{where}`{key}` names no engine; to check without training, turn `fit` off")
        clean[name] = value
    return clean


def load(given: dict[str, Any], start: str | None = None) -> Settings:
    """Reads the nearest pyproject.toml with a `[tool.gbcheck]`, from `start` up to the root of the repository."""
    given = validated(given)
    folder = root = os.path.abspath(start or os.getcwd())
    roots = []
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path):
            roots.append(folder)
            if (table := _table(path)) is not None:
                return _settings(table, folder, given, f"{path}: ")
        if os.path.exists(os.path.join(folder, ".git")):
            roots.append(folder)
            break
        if folder == os.path.dirname(folder):
            break
        folder = os.path.dirname(folder)
    return Settings(roots[0] if roots else root, given=given)


def _table(path: str) -> Any:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read()
        if "gbcheck" not in text:
            return None
        import tomllib

        return tomllib.loads(text).get("tool", {}).get("gbcheck")
    except (OSError, ValueError, AttributeError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _settings(table: Any, root: str, given: dict[str, Any], where: str) -> Settings:
    def layer(values: Any, name: str) -> dict[str, Any]:
        if not isinstance(values, dict):
            raise UsageError(f"{where}{name} must be a table")
        clean = validated(
            {key: value for key, value in values.items() if key != "objectives"}, f"{where}{name}: "
        )
        return clean | ({"data": os.path.join(root, clean["data"])} if "data" in clean else {})

    defaults = layer(table, "[tool.gbcheck]")
    if not isinstance(table.get("objectives", {}), dict):
        raise UsageError(f"{where}[tool.gbcheck.objectives] must be a table")
    objectives = {}
    for key, values in table.get("objectives", {}).items():
        name = f'[tool.gbcheck.objectives."{key}"]'
        objectives[key] = layer(values, name)
        if misplaced := [setting for setting in _WHOLE_RUN if setting in objectives[key]]:
            raise UsageError(
                f"{where}{name}: `{misplaced[0]}` applies to a whole run; move it to [tool.gbcheck]"
            )
    return Settings(root, defaults, objectives, given)
