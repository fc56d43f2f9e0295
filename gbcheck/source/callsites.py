"""Finds where a file hands something to an engine as its objective, and reads the rest of that call."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gbcheck.hints import ENGINES, Hints
from gbcheck.source.resolve import External, Resolver
from gbcheck.source.scopes import Module, Ref, Step, excludes, last_name, root_name

OBJECTIVE_KEYS = ("objective", "obj", "fobj", "loss_function")
METRIC_KEYS = ("feval", "custom_metric", "eval_metric")
_ESTIMATOR = re.compile(r"(?:Dask)?(LGBM|XGB|CatBoost)(?:RF)?(Regressor|Classifier|Ranker|Model|)")
_PREFIXES = {"LGBM": "lightgbm", "XGB": "xgboost", "CatBoost": "catboost"}
_ALIASES = {"lgb": "lightgbm", "lgbm": "lightgbm", "xgb": "xgboost", "cb": "catboost"}
_DATA_BUILDERS = ("Dataset", "DMatrix", "QuantileDMatrix", "Pool", "fit")
_WEIGHT_WORDS = {
    "weight",
    "sample_weight",
    "class_weight",
    "class_weights",
    "set_weight",
    "auto_class_weights",
}
_START_WORDS = {"init_score", "set_init_score", "base_score", "base_margin", "set_base_margin", "baseline"}
_START_WORDS |= {"set_baseline"}
_GROUP_WORDS = {"group", "set_group", "qid", "group_id"}
_ZERO_ONE = re.compile(
    r"\b0 ?(/|or|and|,) ?1\b(?! ?[.,])|\b1 ?(/|or) ?0\b|\b1 (=|if|for) .{1,50}\b0\b|\bbinary_logloss|\"(auc|logloss)\"|'(auc|logloss)'",
    re.I,
)
_PLUS_MINUS = re.compile(
    r"±\s?1|\+/?-\s?1|-1 ?(/|or|and|,) ?\+?1\b|\b1(\.0?)? ?(/|or|and|,) ?-1\b|2(\.0?)? ?\* ?\S+ ?- ?1\b|\* ?2 ?- ?1\b"
)


@dataclass
class CallSite:
    objective: Ref
    key: str
    engine: str | None = None
    call: Ref | None = None  # the engine call that receives it
    estimator: str | None = None  # "regressor", "classifier", "ranker" or "model"
    options: dict[str, Ref] = field(default_factory=dict)
    options_known: bool = False  # no option is hidden behind a `**` that could not be followed


def call_sites(module: Module, resolver: Resolver) -> list[CallSite]:
    reader = _Reader(module, resolver)
    sites = list(reader.in_engine_calls())
    taken = {site.objective.expr for site in sites}
    # Parameters that reach their engine in a way that was not followed.
    for step in module.steps:
        for node in step.nodes:
            options = reader.written_options(node, step)
            sites += [
                CallSite(options[key], key, options=options)
                for key in OBJECTIVE_KEYS
                if key in options and options[key].expr not in taken
            ]
    return sorted(sites, key=lambda site: site.objective.expr.lineno)


def hints_of(module: Module, site: CallSite | None) -> Hints:
    """All that can be read without running anything."""
    calls = [call.expr for refs in module.calls.values() for call in refs if isinstance(call.expr, ast.Call)]
    builders = [call for call in calls if last_name(call) in _DATA_BUILDERS]
    setters = [call for call in calls if last_name(call).startswith("set_")]
    used = {last_name(call) for call in setters} | set(site.options if site else ())
    used |= {
        k.arg or "**"
        for call in builders + setters
        for k in call.keywords
        if getattr(k.value, "value", 1) is not None
    }
    hints = Hints(engines=tuple(engine for engine in ENGINES if engine in module.imported))
    hints.weights = True if used & _WEIGHT_WORDS else False if builders and "**" not in used else None
    hints.sets_start = bool(used & _START_WORDS) or (site is None and "base_score" in module.file.text)
    hints.grouped = bool(used & _GROUP_WORDS)
    if _PLUS_MINUS.search(module.file.text):
        hints.label_coding = "-1/1"
    elif _ZERO_ONE.search(module.file.text):
        hints.label_coding = "0/1"
    if site and site.engine:
        hints.engines, hints.wired, hints.estimator = (site.engine,), True, site.estimator
        hints.sklearn = site.estimator is not None and site.engine != "catboost"
        hints.key, hints.call = site.key, last_name(site.call.expr) if site.call else ""
        hints.in_params = site.call is not None and site.objective.expr not in [
            *site.call.expr.args,
            *(keyword.value for keyword in site.call.expr.keywords),  # type: ignore[attr-defined]
        ]
        hints.options = frozenset(site.options) if site.options_known else None
        hints.grouped = hints.grouped or site.estimator == "ranker"
    return hints


class _Reader:
    def __init__(self, module: Module, resolver: Resolver) -> None:
        self.module, self.resolver = module, resolver
        self.complete = True

    def in_engine_calls(self) -> Iterator[CallSite]:
        for name, calls in self.module.calls.items():
            for call in calls:
                engine, estimator = self._engine_of(name, call)
                if engine:
                    self.complete = True
                    options = self._call_options(call, engine, estimator)
                    for key in OBJECTIVE_KEYS:
                        if key in options:
                            yield CallSite(options[key], key, engine, call, estimator, options, self.complete)

    def written_options(self, node: ast.AST, step: Step) -> dict[str, Ref]:
        match node:
            case ast.Dict(keys, values):
                pairs = [
                    (getattr(key, "value", None), value) for key, value in zip(keys, values, strict=True)
                ]
            case ast.Call(keywords=keywords):
                pairs = [(keyword.arg, keyword.value) for keyword in keywords]
            case ast.Assign([ast.Subscript(_, ast.Constant(key))], value):
                pairs = [(key, value)]
            case _:
                return {}
        return {key: Ref(value, step) for key, value in pairs if isinstance(key, str)}

    def _engine_of(self, name: str, call: Ref) -> tuple[str | None, str | None]:
        assert isinstance(call.expr, ast.Call)
        func = call.expr.func
        if name == "set_params" and isinstance(func, ast.Attribute):
            func = func.value
        elif not (_ESTIMATOR.fullmatch(name) or name in ("train", "cv", "update") or call.expr.keywords):
            return None, None
        callee = self.resolver.meaning(call.to(func))
        if callee is not None and not isinstance(callee, External):
            return None, None
        path = callee.name.split(".") if callee else [_ALIASES.get(root_name(func), ""), name]
        if estimator := _ESTIMATOR.fullmatch(path[-1]):
            return _PREFIXES[estimator[1]], estimator[2].lower() or "model"
        is_training = path[0] in ENGINES and path[-1] in ("train", "cv", "update")
        return (path[0], None) if is_training else (None, None)

    def _call_options(self, call: Ref, engine: str, estimator: str | None) -> dict[str, Ref]:
        assert isinstance(call.expr, ast.Call)
        options = self._merged(call)
        positional = {"params": 0, "num_boost_round": 2, "obj": 4 if engine == "xgboost" else 99}
        if estimator in (None, "model") and last_name(call.expr) != "update":
            args = call.expr.args[::-1] if engine == "catboost" and estimator is None else call.expr.args
            options |= {key: call.to(args[index]) for key, index in positional.items() if index < len(args)}
        if "params" in options:
            options = self._dictionary(options["params"]) | options
        if estimator:
            for fit in self.module.calls.get("fit", ()):
                written = self.written_options(fit.expr, fit.step)
                if fit.step.scope is call.step.scope and "eval_metric" in written:
                    options.setdefault("eval_metric", written["eval_metric"])
        return options

    def _merged(self, ref: Ref, hops: int = 6) -> dict[str, Ref]:
        """The options of a dictionary or call, with those that it takes in through `**`."""
        spread: list[ast.expr] = []
        match ref.expr:
            case ast.Dict(keys, values):
                spread = [value for key, value in zip(keys, values, strict=True) if key is None]
            case ast.Call(func, args, keywords):
                spread = [keyword.value for keyword in keywords if keyword.arg is None]
                spread += args if last_name(func) in ("dict", "update") else []
        options: dict[str, Ref] = {}
        for expr in spread:
            options |= self._dictionary(ref.to(expr), hops - 1)
        return options | self.written_options(ref.expr, ref.step)

    def _dictionary(self, ref: Ref, hops: int = 6) -> dict[str, Ref]:
        """The options in a dictionary when it is used, edits included."""
        match ref.expr if hops > 0 else None:
            case ast.Dict() | ast.Call(ast.Name("dict")):
                return self._merged(ref, hops)
            case ast.BinOp(left, ast.BitOr(), right):
                return self._dictionary(ref.to(left), hops - 1) | self._dictionary(ref.to(right), hops - 1)
            case ast.Call(ast.Attribute(base, "copy"), []):
                return self._dictionary(ref.to(base), hops - 1)
            case ast.Name(name) if sources := self.resolver.sources(ref):
                return self._dictionary(sources[0], hops - 1) | self._edits(name, ref.step, hops)
            case ast.expr() if isinstance(known := self.resolver.meaning(ref), Ref) and known != ref:
                return self._dictionary(known, hops - 1) | self._edits(root_name(ref.expr), ref.step, hops)
        self.complete = False
        return self._edits(root_name(ref.expr), ref.step, hops)

    def _edits(self, name: str, at: Step, hops: int) -> dict[str, Ref]:
        options: dict[str, Ref] = {}
        for scope in dict.fromkeys([self.module.top, at.scope]):
            binder = next(scope.binders_before(name, at if scope is at.scope else scope.end), None)
            for step in scope.modifiers.get(name, ()):
                is_later = scope is at.scope and (step.index >= at.index or excludes(step, at))
                if is_later or (binder and step.index < binder.index) or hops <= 0:
                    continue
                if isinstance(step.node, ast.Expr) and last_name(step.node.value) == "update":
                    options |= self._merged(Ref(step.node.value, step), hops)
                else:
                    options |= self.written_options(step.node, step)
        return options
