"""Whether a file says that its two classes are labelled 0 and 1, or -1 and 1."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gbcheck import names
from gbcheck.source.scopes import Module, Scope, Step
from gbcheck.source.syntax import last_name, targets_of

ZERO_ONE, SIGNS = "0/1", "-1/1"

_ABOUT_LABELS = re.compile(r"label|target|class|outcome|\by\b|y_true|标签|\b1 (=|if|for|when|means) ", re.I)
_JOINED = r" ?(/|or|and|,|或|和) ?"
_END = r"\b(?!\.\d)"
_SAYS_ZERO_ONE = re.compile(
    rf"(?<![\[(\d.])\b(0{_JOINED}1|1{_JOINED}0){_END}|\b1 (=|if|for|when|means) .{{1,60}}\b0{_END}"
)
_SAYS_SIGNS = re.compile(
    rf"±\s?1|\+/?-\s?1|[-−]1{_JOINED}\+?1{_END}|\b1{_JOINED}[-−]1{_END}|\b1 .{{1,60}} -1{_END}"
)
_ZERO_ONE_METRICS = {"binary_logloss", "logloss", "auc"}


def stated(module: Module, objective: Scope | None) -> str | None:
    """The objective's own code is no evidence: it shows what it expects, not what it gets."""
    steps = [step for step in module.steps if step.scope is not objective]
    found = {*_in_prose(module), *(coding for step in steps for coding in _in_code(step))}
    # Signs are nearly always made from zeros and ones, so a file that has both ends with signs.
    return next((coding for coding in (SIGNS, ZERO_ONE) if coding in found), None)


def _in_prose(module: Module) -> Iterator[str]:
    texts = re.findall(r"#(.*)", module.file.text)
    for step in module.steps:
        bodies = step.node.body[:1] if isinstance(step.node, ast.ClassDef) else [step.node]
        for node in bodies:
            match node:
                case ast.Expr(ast.Constant(str(docstring))):
                    texts += docstring.split("\n")
    for text in texts:
        if _SAYS_SIGNS.search(text):
            yield SIGNS
        elif _SAYS_ZERO_ONE.search(text) and (_ABOUT_LABELS.search(text) or "0/1" in text):
            yield ZERO_ONE


def _in_code(step: Step) -> Iterator[str]:
    set_names = [
        last_name(t) or str(getattr(getattr(t, "slice", t), "value", "")) for t in targets_of(step.node)
    ]
    sets_labels = any(names.role(name) == "label" for name in set_names)
    sets_features = any(names.words(name) & {"x", "features"} for name in set_names)
    for node in step.nodes:
        coding = _produced_by(node)
        if coding == SIGNS and not sets_features or coding == ZERO_ONE and sets_labels:
            yield coding
        elif isinstance(node, ast.keyword) and node.arg in ("label", "y") and _produced_by(node.value):
            yield _produced_by(node.value) or ""
        elif isinstance(node, ast.Constant) and str(node.value).lower() in _ZERO_ONE_METRICS:
            yield ZERO_ONE


def _produced_by(node: ast.AST) -> str | None:
    match node:
        case ast.BinOp(ast.BinOp(one, ast.Mult(), two), ast.Sub(), last) if _number(last) == 1:
            return SIGNS if 2 in (_number(one), _number(two)) else None
        case ast.BinOp(first, ast.Sub(), ast.BinOp(one, ast.Mult(), two)) if _number(first) == 1:
            return SIGNS if 2 in (_number(one), _number(two)) else None
        case ast.Call(ast.Attribute(ast.Compare(), "astype")):
            return ZERO_ONE
        case ast.Call(ast.Attribute(_, "sign")):
            return SIGNS
        case ast.Assign([ast.Subscript(_, ast.Compare())], value) | ast.Call(
            ast.Attribute(_, "replace"), [_, value]
        ):
            return SIGNS if _number(value) == -1 else None
        case ast.Call(ast.Attribute(_, "replace"), [ast.Dict(_, values)]) if -1 in map(_number, values):
            return SIGNS
        case ast.Call(ast.Attribute(_, "where"), [_, *values]) | ast.Dict(_, values):
            return _coding_of(values)
        case ast.IfExp(_, one, two):
            return _coding_of([one, two])
    return None


def _coding_of(values: list[ast.expr]) -> str | None:
    numbers = set(map(_number, values))
    return SIGNS if numbers == {-1, 1} else ZERO_ONE if numbers == {0, 1} else None


def _number(expr: ast.expr) -> float | None:
    match expr:
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
            return -value
    return None
