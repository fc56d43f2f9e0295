"""Small questions about one node of a syntax tree."""

from __future__ import annotations

import ast
from typing import TypeVar

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
UNKNOWN_PATTERN = "<pattern>"

_Node = TypeVar("_Node", bound=ast.AST)
_MUTATORS = {"pop", "popitem", "setdefault", "update", "append", "extend", "insert", "add_argument"}
_IN_PLACE = {"setattr", "fill_diagonal", "copyto", "put", "putmask", "place", "shuffle"}


def last_name(expr: ast.AST) -> str:
    match expr:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
        case ast.Call(func):
            return last_name(func)
    return ""


def root_name(expr: ast.AST) -> str:
    """`a` in `a.b[0].c()`."""
    while isinstance(expr, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        expr = expr.func if isinstance(expr, ast.Call) else expr.value
    return expr.id if isinstance(expr, ast.Name) else ""


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def targets_of(node: ast.AST) -> list[ast.expr]:
    """What a statement assigns to, with tuples taken apart."""
    match node:
        case ast.Assign(targets):
            pending = list(targets)
        case ast.AugAssign(target) | ast.For(target) | ast.AnnAssign(target, value=ast.expr()):
            pending = [target]
        case ast.With(items):
            pending = [item.optional_vars for item in items if item.optional_vars]
        case _:
            return []
    flat = []
    while pending:
        target = pending.pop()
        if isinstance(target, ast.Tuple | ast.List):
            pending += target.elts
        else:
            flat.append(target.value if isinstance(target, ast.Starred) else target)
    return flat


def bound_names(node: ast.AST) -> set[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.Import(aliases) | ast.ImportFrom(names=aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
        case ast.Try() | ast.ExceptHandler():
            return {name for part in ast.iter_child_nodes(node) for name in bound_names(part)}
    return {target.id for target in targets_of(node) if isinstance(target, ast.Name)}


def placed(node: _Node, like: ast.AST) -> _Node:
    """A new node, given the line of an existing one."""
    return ast.fix_missing_locations(ast.copy_location(node, like))


def is_literal(expr: ast.AST, *values: object) -> bool:
    return isinstance(expr, ast.Constant) and any(expr.value is value for value in values)


def changed_objects(statement: ast.stmt) -> list[ast.expr]:
    """The expressions whose objects a statement may change in place: `a` for `a[0] = 1` or `a.sort()`."""
    targets = statement.targets if isinstance(statement, ast.Delete) else targets_of(statement)
    changed = [target.value for target in targets if isinstance(target, ast.Attribute | ast.Subscript)]
    is_discarded = isinstance(statement, ast.Expr)
    match getattr(statement, "value", None):
        case ast.Call(func, [subject, *_]) if is_discarded and last_name(func) in _IN_PLACE:
            changed.append(subject)
        case ast.Call(ast.Attribute(subject, method), keywords=keywords):
            changed += [subject] if is_discarded or method in _MUTATORS else []
            changed += [keyword.value for keyword in keywords if keyword.arg == "out"]
    return changed


def is_one_unit(node: ast.Try) -> bool:
    """An optional import or setting with its fallback, which only make sense run together."""
    imports = sum(isinstance(part, ast.Import | ast.ImportFrom) for part in node.body)
    simple = sum(isinstance(part, ast.Assign | ast.Expr) for part in node.body)
    if imports + simple < len(node.body) or simple > 3:
        return False
    tried = {name for part in node.body for name in bound_names(part)}
    return bool(imports) or any(tried & bound_names(handler) for handler in node.handlers)


def script_branch(node: ast.If) -> list[ast.stmt] | None:
    """Of `if __name__ == "__main__"`, the branch that a script takes."""
    match node.test:
        case ast.Compare(left, [operator], [right]) if "__name__" in (last_name(left), last_name(right)):
            if isinstance(left, ast.Attribute) or isinstance(right, ast.Attribute):
                return None  # the name of a function or class
            return node.orelse if isinstance(operator, ast.NotEq | ast.NotIn) else node.body
        case ast.BoolOp() if "__name__" in names_in(node.test):
            return node.body
    return None


def as_ifs(node: ast.Match) -> list[ast.stmt]:
    """A `match` as a chain of `if` and `elif`."""
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        test = _pattern_test(node.subject, case.pattern)
        if case.guard:
            test = ast.BoolOp(ast.And(), [test, case.guard])
        chain = [ast.copy_location(ast.If(placed(test, case.pattern), case.body, chain), case.pattern)]
    return chain


def _pattern_test(subject: ast.expr, pattern: ast.pattern) -> ast.expr:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(subject, [ast.Is()], [ast.Constant(constant)])
        case ast.MatchOr(options):
            return ast.BoolOp(ast.Or(), [_pattern_test(subject, option) for option in options])
        case ast.MatchAs(pattern=None):
            return ast.Constant(True)
    return ast.Name(UNKNOWN_PATTERN, ast.Load())


def element_of(node: Comprehension) -> ast.expr:
    return node.value if isinstance(node, ast.DictComp) else node.elt
