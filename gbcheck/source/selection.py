"""Finds what `FILE::selector` and `--loss` name."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import replace

from gbcheck.source import shapes
from gbcheck.source.candidates import Candidate
from gbcheck.source.files import Unreadable, shown_path
from gbcheck.source.meanings import Class, Instance, Method
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Ref, Scope
from gbcheck.source.syntax import root_name


def select(selector: str, found: list[Candidate], resolver: Resolver) -> list[Candidate]:
    if matches := _named(selector, found):
        return matches
    ref = expression(selector, resolver)
    given = _take_variables(ref, resolver)
    plain = ast.unparse(ref.expr).replace("()", "")
    chosen = (given and _named(plain, found)) or _built(selector, ref, found, resolver)
    return [replace(candidate, given=given) for candidate in chosen]


def expression(text: str, resolver: Resolver) -> Ref:
    """The user's expression, to be evaluated at the end of the file."""
    module = resolver.project.entry
    try:
        expr = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise Unreadable(f"`{text}` is not a name or a call such as make(alpha=0.3)") from None
    root, shown = root_name(expr), shown_path(module.file.path)
    scopes = [scope for scope in module.scopes.values() if root in scope.binders]
    if root and not scopes and "*" not in module.top.binders:
        known = [*module.top.binders, *(function.name for function in module.functions)]
        raise Unreadable(f"{shown} defines no `{root}`{_nearest(root, known)}")
    ref = Ref(expr, (scopes[0] if scopes else module.top).end)
    if isinstance(expr, ast.Attribute):
        _refuse_unknown_member(ref.to(expr.value), expr.attr, resolver)
    return ref


def _refuse_unknown_member(base: Ref, name: str, resolver: Resolver) -> None:
    match resolver.meaning(base):
        case Instance(owner) | (Class() as owner):
            lineage, methods = resolver.lineage(owner), resolver.methods(owner)
            is_all_visible = sum(len(known.node.bases) for known in lineage) < len(lineage)
            if is_all_visible and name not in methods and not resolver.stored(owner, name):
                raise Unreadable(f"`{owner.node.name}` has no `{name}`{_nearest(name, methods)}")


def _nearest(name: str, known: Iterable[str]) -> str:
    import difflib

    return "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(name, list(known), 1))


def _named(name: str, found: list[Candidate]) -> list[Candidate]:
    matches = [c for c in found if name == c.name] or [c for c in found if name in c.aliases]
    return [replace(match, weak=False) for match in matches]


def _take_variables(ref: Ref, resolver: Resolver) -> dict[str, Ref]:
    """Removes from `obj(ALPHA=3)` the keywords that are no parameters but variables that it reads."""
    call = ref.expr.value if isinstance(ref.expr, ast.Attribute) else ref.expr
    if not isinstance(call, ast.Call):
        return {}
    callee = resolver.meaning(ref.to(call.func))
    function = (
        resolver.methods(callee).get("__init__") if isinstance(callee, Class) else resolver.function(callee)
    )
    if function is None and (not isinstance(callee, Class) or callee.node.decorator_list):
        return {}  # its parameters cannot be seen
    variables = {
        name
        for scope in resolver.project.entry.scopes.values()
        if scope.parent is None or function and function.is_inside(scope)
        for name in (*scope.binders, *scope.parameters, *scope.module.set_by_functions)
    }
    variables |= set(function.module.top.binders) if function else set()
    variables -= set(function.parameters if function else ())
    given = {k.arg: ref.to(k.value) for k in call.keywords if k.arg and k.arg in variables}
    call.keywords = [keyword for keyword in call.keywords if keyword.arg not in given]
    return given


def _built(selector: str, ref: Ref, found: list[Candidate], resolver: Resolver) -> list[Candidate]:
    def candidate(ref: Ref, function: Scope | None, method: str | None = None) -> Candidate:
        site = next((other.site for other in found if function and other.function is function), None)
        return Candidate(selector, ref, function, site, method)

    meaning = resolver.meaning(ref)
    if isinstance(ref.expr, ast.Call) and not ref.expr.args:
        callee = resolver.meaning(ref.to(ref.expr.func))
        function = resolver.function(callee) if isinstance(callee, Scope | Method) else None
        if function and len(function.positional) > 1 and shapes.returned_pair(function, resolver):
            meaning, ref = callee, ref.to(_as_partial(ref.expr))
    if isinstance(meaning, Method) and isinstance(ref.expr, ast.Attribute):
        return [candidate(ref.to(ref.expr.value), meaning.function, ref.expr.attr)]
    if isinstance(meaning, Instance) and not shapes.likeness(resolver.function(meaning), resolver):
        methods = [m for m in resolver.methods(meaning.of).values() if shapes.likeness(m, resolver)]
        if methods:
            return [replace(candidate(ref, m, m.name), name=f"{selector}.{m.name}") for m in methods]
    return [candidate(ref, resolver.function(meaning))]


def _as_partial(call: ast.Call) -> ast.expr:
    """`objective(alpha=0.3)` as the partial that it must mean."""
    partial = ast.parse("__import__('functools').partial", mode="eval").body
    return ast.fix_missing_locations(ast.Call(partial, [call.func], call.keywords))
