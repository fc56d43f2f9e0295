"""Rewrites the user's code so that, while an objective is being loaded, nothing reads data, trains or writes."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Collection
from typing import Any

from gbcheck.source.scopes import FunctionNode, bound_names, last_name, targets_of

# The name under which rewritten code reaches its `Loader`. Trailing underscores prevent name mangling.
LOADER = "__gbcheck__"

_READS = re.compile(
    r"(read|scan|load|fetch|download)(_\w+)?|loadtxt|loadmat|genfromtxt|fromfile|memmap|safe_load|open|urlopen"
    r"|connect|input|from_pretrained|make_(regression|classification|blobs|friedman\d)"
)
_TRAINS = re.compile(r"(partial_)?fit(_transform|_predict)?|train|cv|cross_val\w+|optimize|predict(_proba)?")
_BUILDS = re.compile(
    r"Dataset|\w*DMatrix|Pool|(LGBM|XGB|CatBoost)\w*(Regressor|Classifier|Ranker|Model)|CatBoost"
)
_WRITES = re.compile(
    r"to_(csv|parquet|pickle|feather|excel|sql|hdf)|save\w*|dump|tofile|write_(text|bytes|csv|parquet)|touch"
    r"|mkdir|makedirs|rmtree|unlink|system|Popen|sleep|show|basicConfig"
)


def reads_or_trains(node: ast.AST) -> bool:
    name = last_name(node.func) if isinstance(node, ast.Call) else ""
    return bool(name and (_READS.fullmatch(name) or _TRAINS.fullmatch(name)))


def _snippet(code: str, like: ast.AST) -> Any:
    statement = ast.parse(code).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, like)
    return statement


def guarded(node: ast.AST, own_names: Collection[str], scope_names: Collection[str]) -> Any:
    """A rewritten copy. `own_names` are functions of the user's; `scope_names` those that `nonlocal` may mean."""
    return _Guard(own_names, scope_names).visit(copy.deepcopy(node))


class _Guard(ast.NodeTransformer):
    def __init__(self, own_names: Collection[str], scope_names: Collection[str]) -> None:
        self.own_names, self.scope_names = own_names, scope_names
        self.depth = 0

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, shown, is_foreign = last_name(node.func), ast.unparse(node.func)[-60:], self._is_foreign(node)
        self.generic_visit(node)
        # Numba would write its cache beside the user's file.
        if "jit" in name or "vectorize" in name:
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "cache"]
        if isinstance(node.func, ast.Attribute) and name in ("parse_args", "parse_known_args"):
            instead = _snippet(f"{LOADER}.default_options(0, {name!r})", node).value
            instead.args[0] = node.func.value
        elif name.startswith("suggest_") and len(node.args) > 1:
            instead = _snippet(f"{LOADER}.suggestion({name!r})", node).value
            instead.args += node.args[:3]
        elif not is_foreign:
            return node
        elif _WRITES.fullmatch(name):
            instead = _snippet("None", node).value
        elif reads_or_trains(node) or _BUILDS.fullmatch(name):
            verb = "reads data" if _READS.fullmatch(name) else "is part of training"
            instead = _snippet(f"{LOADER}.refused({node.lineno}, {f'`{shown}`, which {verb}'!r})", node).value
        else:
            return node
        return ast.copy_location(ast.IfExp(_snippet(f"{LOADER}.loading", node).value, instead, node), node)

    def _is_foreign(self, node: ast.Call) -> bool:
        """The user's own functions are judged by their bodies, not their names."""
        if isinstance(node.func, ast.Name):
            return node.func.id not in self.own_names
        return isinstance(node.func, ast.Attribute) and last_name(node.func.value) not in ("self", "cls")

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        is_setup = node.name in ("__init__", "__post_init__")
        is_factory = any(
            isinstance(part, FunctionNode | ast.Lambda) for s in node.body for part in ast.walk(s)
        )
        always = [statement for statement in node.body if not isinstance(statement, ast.If | ast.Try)]
        calls = [part for statement in always for part in ast.walk(statement) if isinstance(part, ast.Call)]
        has_effect = any(reads_or_trains(call) and self._is_foreign(call) for call in calls)
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        if is_setup:
            node.body = [_contained(statement) for statement in node.body]
        elif has_effect and not is_factory:
            reason = f"`{node.name}`, which reads data or trains"
            node.body.insert(
                0, _snippet(f"if {LOADER}.loading: return {LOADER}.refused({node.lineno}, {reason!r})", node)
            )
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        self.generic_visit(node)
        node.body = [_contained(statement) for statement in node.body]
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        # The enclosing function's statements run as a module, so its variables are globals.
        if self.depth == 1 and set(node.names) <= set(self.scope_names):
            return ast.copy_location(ast.Global(node.names), node)
        return node


def _contained(statement: ast.stmt) -> ast.stmt:
    """The statement, made to leave placeholders in what it sets instead of failing for want of data."""
    if isinstance(statement, ast.Return | ast.Pass | ast.Global | ast.Nonlocal):
        return statement
    parts = [statement] if isinstance(statement, FunctionNode | ast.ClassDef) else list(ast.walk(statement))
    stores = {name for part in parts for name in bound_names(part)}
    stores |= {
        ast.unparse(target)
        for part in parts
        for target in targets_of(part)
        if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name)
    }
    fallback = "".join(f"{store} = " for store in sorted(stores))
    wrapper = _snippet(
        f"try: pass\nexcept {LOADER}.WANTS: {fallback}{LOADER}.failed({statement.lineno})", statement
    )
    wrapper.body = [statement]
    return wrapper
