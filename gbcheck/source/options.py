"""Reads the options of an engine call through dictionaries, copies, edits and `**`."""

from __future__ import annotations

import ast
import bisect
import builtins
from collections.abc import Callable, Iterator
from functools import lru_cache

from gbcheck.source import syntax
from gbcheck.source.meanings import Class, Instance
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Ref, Scope, Step, excludes
from gbcheck.source.syntax import last_name, root_name

Options = dict[str, Ref]
IsReached = Callable[[Step], bool]

_MAX_HOPS = 10
_MAX_EDITS = 100


def written(node: ast.AST, step: Step) -> Options:
    """The options that one dictionary, call or assignment spells out."""
    match node:
        case ast.Dict(keys, values):
            pairs = [(getattr(key, "value", None), value) for key, value in zip(keys, values, strict=True)]
        case ast.Call(keywords=keywords):
            pairs = [(keyword.arg, keyword.value) for keyword in keywords]
        case ast.Assign([ast.Subscript(_, ast.Constant(key))], value):
            pairs = [(key, value)]
        case _:
            return {}
    return {key: Ref(value, step) for key, value in pairs if isinstance(key, str)}


class OptionReader:
    """Where a dictionary may be one of several, `pick` says which, and `forks` afterwards how many."""

    def __init__(self, resolver: Resolver, pick: int = 0, is_reached: IsReached = lambda step: True) -> None:
        self.resolver, self.pick, self.is_reached = resolver, pick, is_reached
        self.forks = 1
        self.is_complete = True  # nothing was hidden behind code that could not be followed
        self.seen: set[ast.expr] = set()  # every value met, including those replaced or removed
        self._read: dict[Ref, Options] = {}

    def keywords(self, call: Ref, hops: int = _MAX_HOPS) -> Options:
        options: Options = {}
        for keyword in getattr(call.expr, "keywords", ()):
            value = call.to(keyword.value)
            options |= {keyword.arg: value} if keyword.arg else self.dictionary(value, hops - 1)
        self.seen.update(value.expr for value in options.values())
        return options

    def dictionary(self, ref: Ref, hops: int = _MAX_HOPS) -> Options:
        """The options in a dictionary when it is used."""
        if ref not in self._read:
            self._read[ref] = {}  # ends a cycle
            self._read[ref] = self._contents(ref, hops - 1) if hops > 0 else self._unknown()
        return dict(self._read[ref])

    def _contents(self, ref: Ref, hops: int) -> Options:
        match ref.expr:
            case ast.Dict(keys, values):
                return self._merged(ref, list(zip(keys, values, strict=True)), hops)
            case ast.List(pairs) if all(len(getattr(pair, "elts", ())) == 2 for pair in pairs):
                return self._merged(ref, [tuple(vars(pair)["elts"]) for pair in pairs], hops)
            case ast.Call(func, args) if last_name(func) in ("dict", "copy", "deepcopy"):
                base = args[0] if args else getattr(func, "value", None)
                return (self.dictionary(ref.to(base), hops) if base else {}) | self.keywords(ref, hops)
            case ast.BinOp(left, ast.BitOr(), right):
                return self.dictionary(ref.to(left), hops) | self.dictionary(ref.to(right), hops)
            case ast.Constant(None):
                return {}
        options = self._inherited(ref, hops)
        for step in self._edits(ref):
            self._apply(step, options, hops)
        return options

    def _merged(self, ref: Ref, pairs: list[tuple[ast.expr | None, ast.expr]], hops: int) -> Options:
        options: Options = {}
        for key, value in pairs:
            if key is None:
                options |= self.dictionary(ref.to(value), hops)
            elif isinstance(key, ast.Constant):
                options[str(key.value)] = ref.to(value)
                self.seen.add(value)
            else:
                self._unknown()
        return options

    def _inherited(self, ref: Ref, hops: int) -> Options:
        """What the dictionary held when it got this name."""
        binding = self.resolver.binding(ref.expr.id, ref.step) if isinstance(ref.expr, ast.Name) else None
        if isinstance(binding, Step) and isinstance(binding.node, ast.AugAssign):
            before = self.dictionary(Ref(ref.expr, binding), hops)
            return before | self.dictionary(Ref(binding.node.value, binding), hops)
        if isinstance(binding, Scope) and last_name(ref.expr) == binding.extra_keywords:
            call = self._one_of(self.resolver.callers(binding))
            passed = self.keywords(call, hops) if call else self._unknown()
            return {key: value for key, value in passed.items() if key not in binding.parameters}
        source = self._one_of(self.resolver.earlier(ref))
        return self.dictionary(source, hops) if source else self._unknown()

    def _one_of(self, refs: list[Ref]) -> Ref | None:
        self.forks = max(self.forks, len(refs))
        # The pick keeps its meaning unless it names a branch that is not taken.
        turned = refs[self.pick % len(refs) :] + refs if refs else []
        return next((ref for ref in turned if self.is_reached(ref.step)), turned[0] if turned else None)

    def _unknown(self) -> Options:
        self.is_complete = False
        return {}

    def _edits(self, ref: Ref) -> Iterator[Step]:
        if not isinstance(ref.expr, ast.Name | ast.Attribute | ast.Subscript):
            return
        name, text, at = root_name(ref.expr), ast.unparse(ref.expr), ref.step
        if _is_handed_to_an_editor(text, at.scope, self.resolver):
            self._unknown()
        for scope in self._editing_scopes(ref):
            until = at if scope is at.scope else scope.end
            binder = next(scope.binders_before(name, until), None)
            steps = scope.modifiers.get(name, [])
            first, last = (
                bisect.bisect(steps, i, key=lambda s: s.index)
                for i in (binder.index if binder else -1, until.index - 1)
            )
            if last - first > _MAX_EDITS:
                self._unknown()
            for step in steps[max(first, last - _MAX_EDITS) : last]:
                is_edit = any(ast.unparse(changed) == text for changed in syntax.changed_objects(step.node))
                if is_edit and not excludes(step, at) and self.is_reached(step):
                    yield step

    def _editing_scopes(self, ref: Ref) -> list[Scope]:
        name, here = root_name(ref.expr), ref.step.scope
        owner = self.resolver.meaning(ref.to(ref.expr.value)) if isinstance(ref.expr, ast.Attribute) else None
        if name == here.receiver and isinstance(owner, Instance | Class):
            methods = self.resolver.methods(owner if isinstance(owner, Class) else owner.of)
            return [*(method for method in methods.values() if method is not here), here]
        binding = self.resolver.binding(name, ref.step)
        return list(dict.fromkeys([binding.scope if isinstance(binding, Step) else binding or here, here]))

    def _apply(self, step: Step, options: Options, hops: int) -> None:
        match step.node, getattr(step.node, "value", None):
            case ast.Assign([ast.Subscript(_, ast.Constant(str(key)))], value), _:
                options[key] = Ref(value, step)
            case ast.Delete([ast.Subscript(_, ast.Constant(str(key)))]), _:
                options.pop(key, None)
            case _, ast.Call(ast.Attribute(_, "pop"), [ast.Constant(str(key)), *_]):
                options.pop(key, None)
            case _, ast.Call(ast.Attribute(_, "setdefault"), [ast.Constant(str(key)), value]):
                options.setdefault(key, Ref(value, step))
            case _, ast.Call(ast.Attribute(_, "update"), args) as call:
                options |= self.dictionary(Ref(args[0], step), hops) if args else {}
                options |= self.keywords(Ref(call, step), hops)
            case _:
                self._unknown()
        self.seen.update(value.expr for value in options.values())


@lru_cache(maxsize=64)
def _is_handed_to_an_editor(name: str, scope: Scope, resolver: Resolver) -> bool:
    """As in `add_defaults(params)`, a statement that can only be there to change its argument."""
    for call, func in scope.handed_over.get(name, ())[:_MAX_EDITS]:
        callee = resolver.meaning(call.to(func))
        function = resolver.function(callee)
        if function and set(function.modifiers) & set(function.positional):
            return True
        if callee is None and isinstance(func, ast.Name) and not hasattr(builtins, func.id):
            return True
    return False
