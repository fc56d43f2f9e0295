"""Rewrites the user's code so that nothing reads data, trains or writes while an objective is loaded."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from gbcheck.source.syntax import FunctionNode, bound_names, last_name, targets_of

# The name under which rewritten code reaches its `Loader`. Trailing underscores prevent name mangling.
LOADER = "__gbcheck__"

_READS = re.compile(
    r"(read|scan|load|fetch|download)(_\w+)?|loadtxt|loadmat|genfromtxt|fromfile|memmap|safe_load|open|urlopen"
    r"|connect|input|from_pretrained|make_(regression|classification|blobs|friedman\d)"
)
# Certain to read a data set, so refused at any time, even inside the objective.
_READS_DATA = re.compile(
    r"(read|scan)_(csv|parquet|feather|ipc|excel|json|pickle|table|hdf|sql\w*)|loadtxt|loadmat|genfromtxt"
    r"|fetch_openml|load_svmlight_file|load_dataset"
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


class Vocabulary(NamedTuple):
    """What one file's names stand for."""

    own: Collection[str]  # the user's own functions, classes and modules
    renamed: dict[str, str]  # the real names behind `import ... as`


def guarded(node: ast.AST, vocabulary: Vocabulary, scope_names: Collection[str]) -> Any:
    """A rewritten copy. `scope_names` are those that `nonlocal` may mean."""
    return _Guard(vocabulary, scope_names).visit(copy.deepcopy(node))


def _hook(name: str, like: ast.AST, *args: ast.expr | str | int) -> ast.Call:
    """A call of one of the loader's hooks."""
    call = _snippet(f"{LOADER}.{name}()", like).value
    call.args = [
        arg if isinstance(arg, ast.expr) else ast.copy_location(ast.Constant(arg), like) for arg in args
    ]
    return call


class _Guard(ast.NodeTransformer):
    def __init__(self, vocabulary: Vocabulary, scope_names: Collection[str]) -> None:
        self.vocabulary, self.scope_names = vocabulary, scope_names
        self.depth = 0
        self.is_compiled = False  # inside a function for Numba, which knows nothing of the hooks

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Load) and node.attr == "argv" and last_name(node.value) == "sys":
            return _hook("command_line", node)
        return self._reference(node)

    def _reference(self, node: ast.Name | ast.Attribute) -> ast.AST:
        """A reader of data is replaced where it is named, since it may be passed on and called elsewhere."""
        if isinstance(node.ctx, ast.Load) and self._is_data_reader(node):
            return _hook("reader", node, node.lineno, f"`{ast.unparse(node)[-60:]}`, which reads data")
        return self.generic_visit(node)

    visit_Name = _reference

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, is_foreign = self._real_name(node.func), self._is_foreign(node.func)
        # Numba would write its cache beside the user's file.
        if "jit" in name or "vectorize" in name:
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "cache"]
        instead = None
        if is_foreign and not self._is_data_reader(node.func):
            instead = _refusal(node, name)
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and name in ("parse_args", "parse_known_args"):
            instead = _hook("options", node, node.func.value, name, *node.args[:1])
            instead.keywords = [keyword for keyword in node.keywords if keyword.arg == "args"]
        elif name.startswith("suggest_") and len(node.args) + len(node.keywords) > 1:
            instead = _hook("suggestion", node, name, *node.args)
            instead.keywords = node.keywords
        if instead is None:
            return node
        return ast.copy_location(ast.IfExp(_snippet(f"{LOADER}.loading", node).value, instead, node), node)

    def visit_Try(self, node: ast.Try) -> ast.Try:
        """A bare `except` must not turn "cannot be computed" into the file's fallback value."""
        self.generic_visit(node)
        catches_all = any(not h.type or last_name(h.type) == "BaseException" for h in node.handlers)
        if catches_all and not self.is_compiled:
            node.handlers[:0] = _snippet(f"try: pass\nexcept {LOADER}.UNAVAILABLE: raise", node).handlers
        return node

    def _real_name(self, func: ast.expr) -> str:
        name = last_name(func)
        return self.vocabulary.renamed.get(name, name) if isinstance(func, ast.Name) else name

    def _is_data_reader(self, func: ast.expr) -> bool:
        name = self._real_name(func)
        is_array_file = name == "load" and last_name(getattr(func, "value", func)) in ("np", "numpy")
        is_named = bool(_READS_DATA.fullmatch(name)) and not isinstance(func, ast.Call)
        return (is_array_file or is_named) and self._is_foreign(func)

    def _is_foreign(self, func: ast.expr) -> bool:
        """The user's own functions are judged by their bodies, not their names."""
        match func:
            case ast.Name(name) | ast.Attribute(ast.Name(name)):
                return name not in self.vocabulary.own and name not in ("self", "cls")
        return isinstance(func, ast.Attribute)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        is_refused = self._always_reads_or_trains(node)
        was_compiled = self.is_compiled
        self.is_compiled |= any("jit" in last_name(decorator) for decorator in node.decorator_list)
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        self.is_compiled = was_compiled
        if node.name in ("__init__", "__post_init__"):
            node.body = [_contained(statement) for statement in node.body]
        elif is_refused:
            refusal = _hook("refused", node, node.lineno, f"`{node.name}`, which reads data or trains")
            node.body.insert(0, _snippet(f"if {LOADER}.loading: return {ast.unparse(refusal)}", node))
        return node

    def _always_reads_or_trains(self, node: ast.FunctionDef) -> bool:
        """Such a function is not entered at all, unless it makes a function, which may be the objective."""
        if any(isinstance(part, FunctionNode | ast.Lambda) for s in node.body for part in ast.walk(s)):
            return False
        always = [statement for statement in node.body if not isinstance(statement, ast.If | ast.Try)]
        calls = [part for statement in always for part in ast.walk(statement) if isinstance(part, ast.Call)]
        return any(reads_or_trains(call) and self._is_foreign(call.func) for call in calls)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        self.generic_visit(node)
        node.body = [_contained(statement) for statement in node.body]
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        # The enclosing function's statements run as a module, so its variables are globals.
        if self.depth == 1 and set(node.names) <= set(self.scope_names):
            return ast.copy_location(ast.Global(node.names), node)
        return node


def _refusal(call: ast.Call, name: str) -> ast.expr | None:
    """What stands in for a library's call while an objective is loaded; None if it may run."""
    if _WRITES.fullmatch(name):
        return ast.copy_location(ast.Constant(None), call)
    if _READS.fullmatch(name):
        effect = "reads data"
    elif _TRAINS.fullmatch(name) or _BUILDS.fullmatch(name):
        effect = "is part of training"
    else:
        return None
    return _hook("refused", call, call.lineno, f"`{ast.unparse(call.func)[-60:]}`, which {effect}")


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
