"""Lists a file's objectives, and the functions that may be their losses, from its syntax tree alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gbcheck import names
from gbcheck.findings import Place
from gbcheck.source import shapes
from gbcheck.source.callsites import CallSite, call_sites
from gbcheck.source.files import SourceFile, Unreadable, shown_path
from gbcheck.source.project import Project
from gbcheck.source.resolve import (
    ENTRY_METHODS,
    Class,
    External,
    Instance,
    Meaning,
    Method,
    Resolver,
    name_node,
)
from gbcheck.source.scopes import FunctionNode, Ref, Scope, Step, last_name
from gbcheck.source.shapes import Likeness


@dataclass
class Candidate:
    name: str
    ref: Ref  # evaluates to the objective, to a class or factory that makes it, or to the owner of `method`
    function: Scope | None
    site: CallSite | None = None
    method: str | None = None
    weak: bool = False
    fallback: Candidate | None = None  # checked instead, if `ref` turns out to be no objective
    aliases: set[str] = field(default_factory=set)

    @property
    def place(self) -> Place:
        if self.function and isinstance(self.function.node, FunctionNode):
            return self.function.module.file.place(self.function.node.lineno)
        return self.ref.step.scope.module.file.place(self.ref.expr.lineno)


class Discovery:
    def __init__(self, file: SourceFile) -> None:
        try:
            self.project = Project(file)
            self.module = self.project.entry
            self.resolver = Resolver(self.project)
            self._unresolved: list[Candidate] = []
            self._likeness: dict[Scope, Likeness] = {}
            self._makers = {"partial"} | {scope.name for scope in self.module.functions}
            self._makers |= {node.name for node in self.module.classes}
            self.candidates = self._all()
        except RecursionError:
            raise file.too_deep() from None

    def select(self, selector: str | None) -> list[Candidate]:
        """The objectives that `FILE::selector` names."""
        if selector is None:
            return self.candidates
        if matches := [c for c in self.candidates if selector == c.name] or [
            c for c in self.candidates if selector in c.aliases
        ]:
            return [replace(match, weak=False) for match in matches]
        ref = self.expression(selector)
        meaning = self.resolver.meaning(ref)
        if isinstance(ref.expr, ast.Call) and not ref.expr.args:
            callee = self.resolver.meaning(ref.to(ref.expr.func))
            if isinstance(callee, Scope | Method) and shapes.returned_pair(
                getattr(callee, "function", callee), self.resolver
            ):
                meaning, ref = callee, ref.to(_partial(ref.expr))
        function = self.resolver.function(meaning)
        site = next((c.site for c in self.candidates if function and c.function is function), None)
        if isinstance(meaning, Method) and isinstance(ref.expr, ast.Attribute):
            return [Candidate(selector, ref.to(ref.expr.value), function, site, ref.expr.attr)]
        return [Candidate(selector, ref, function, site)]

    def expression(self, text: str) -> Ref:
        """The user's expression, to be evaluated at the end of the file."""
        shown = shown_path(self.module.file.path)
        try:
            expr = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            raise Unreadable(f"`{text}` is not a name or a call such as make(alpha=0.3)") from None
        root = expr
        while isinstance(root, ast.Call | ast.Attribute | ast.Subscript):
            root = root.func if isinstance(root, ast.Call) else root.value
        if not isinstance(root, ast.Name):
            return Ref(expr, self.module.top.end)
        scopes = [scope for scope in self.module.scopes.values() if root.id in scope.binders]
        if not scopes and "*" not in self.module.top.binders:
            import difflib

            known = [*self.module.top.binders, *(candidate.name for candidate in self.candidates)]
            nearest = "".join(
                f"; did you mean `{name}`?" for name in difflib.get_close_matches(root.id, known, 1)
            )
            raise Unreadable(f"{shown} defines no `{root.id}`{nearest}")
        return Ref(expr, (scopes[0] if scopes else self.module.top).end)

    def likeness(self, function: Scope | None) -> Likeness:
        if function and function not in self._likeness:
            self._likeness[function] = shapes.objective_likeness(function, self.resolver)
        return self._likeness[function] if function else Likeness.NO

    def _all(self) -> list[Candidate]:
        found = self._unique(self._wired())
        wired = {candidate.function for candidate in found}
        made = self._unique(candidate for candidate in self._made() if candidate.function not in wired)
        found += made
        covered = {(c.function, self._owner(self.resolver.meaning(c.ref))) for c in found}
        found += [
            c
            for c in self._defined()
            if (c.function, self._owner(self.resolver.meaning(c.ref))) not in covered
        ]
        is_sure = any(not candidate.weak for candidate in found)
        kept = [
            c
            for c in found
            if c.site or not (c.weak and is_sure and not self._is_peer(c) or self._is_helper(c, found))
        ]
        kept = self._with_unresolved(kept)
        return sorted(kept, key=lambda c: (c.place.file, c.place.cell or 0, c.place.line))

    def _is_peer(self, candidate: Candidate) -> bool:
        """Whether a weak candidate still stands beside sure ones: it reads a Dataset, or is named for a loss."""
        function = candidate.function
        return (
            function is None
            or shapes.takes_dataset(function)
            or bool(names.words(candidate.name) & names.LOSS)
        )

    def _is_helper(self, candidate: Candidate, everyone: list[Candidate]) -> bool:
        """Whether it is only a part of other code: its result is used, and it cannot stand alone."""
        function = candidate.function
        callers = self.resolver.callers(function) if function else []
        if not function or not callers or isinstance(candidate.ref.expr, ast.Lambda | ast.Call):
            return False
        objectives = {other.function for other in everyone}
        is_inner = any(call.step.scope in objectives or self.likeness(call.step.scope) for call in callers)
        stands_alone = shapes.takes_dataset(function) and shapes.required_count(function) == 2
        return candidate.weak or (
            is_inner and (not stands_alone or function.name.startswith("_") or bool(function.owner))
        )

    def _owner(self, meaning: Meaning) -> Class | None:
        return meaning if isinstance(meaning, Class) else getattr(meaning, "of", None)

    def _origin(self, ref: Ref) -> Ref:
        """The expression that a chain of plain names leads back to."""
        for _ in range(8):
            sources = self.resolver.sources(ref) if isinstance(ref.expr, ast.Name) else []
            ref = sources[0] if len(sources) == 1 else ref
        return ref

    def _with_unresolved(self, found: list[Candidate]) -> list[Candidate]:
        """A call site that takes its objective from a registry gives the file's own objective its arguments."""
        unwired = [candidate for candidate in found if not candidate.site]
        if not unwired or not self._unresolved:
            return found
        used = replace(self._unresolved[0], fallback=unwired[0])
        if len(unwired) == 1:
            used = replace(
                used, name=unwired[0].name, function=unwired[0].function, aliases=unwired[0].aliases
            )
        rest = [c for c in found if c.site or len(unwired) > 1 and not self._needs_arguments(c)]
        return [*rest, used]

    def _needs_arguments(self, candidate: Candidate) -> bool:
        owner = self._owner(self.resolver.meaning(candidate.ref))
        maker = (
            self.resolver.methods(owner).get("__init__")
            if owner
            else candidate.function and candidate.function.parent
        )
        return bool(maker and shapes.required_count(maker) and not isinstance(candidate.ref.expr, ast.Call))

    def _unique(self, candidates: Iterator[Candidate]) -> list[Candidate]:
        """Without repeats of the same objective with the same arguments for the same engine."""
        seen: dict[object, Candidate] = {}
        for candidate in candidates:
            origin, site = self._origin(candidate.ref), candidate.site
            use = (site.engine, site.estimator is None, site.key) if site else None
            seen.setdefault((candidate.function, ast.dump(origin.expr), candidate.method, use), candidate)
        known = {c.function for c in seen.values() if c.site and c.site.engine}
        return [c for c in seen.values() if not (c.site and not c.site.engine and c.function in known)]

    def _wired(self) -> Iterator[Candidate]:
        sites = call_sites(self.module, self.resolver)
        has_modern_call = any(site.engine == "lightgbm" and site.key == "objective" for site in sites)
        for site in sites:
            if site.key == "fobj" and has_modern_call and site.objective.step.blocks:
                continue  # the branch for LightGBM 3
            for ref in self.resolver.choices(site.objective):
                meaning = self.resolver.meaning(ref)
                function = self.resolver.function(meaning)
                if not site.engine:
                    is_objective = bool(self.likeness(function) or self._is_lambda_objective(meaning))
                elif isinstance(meaning, External):
                    is_objective = self._is_imported_objective(ref, meaning)
                else:
                    is_lambda = isinstance(meaning, Ref) and isinstance(meaning.expr, ast.Lambda)
                    takes_rows = function is not None and (
                        len(function.positional) > 1 or _is_variadic(function)
                    )
                    is_objective = (
                        takes_rows
                        or is_lambda
                        or isinstance(meaning, Instance | Class)
                        or bool(function and self.likeness(self.product(function)))
                    )
                if site.engine and meaning is None and not isinstance(self._origin(ref).expr, ast.Name):
                    self._unresolved.append(self._candidate(ref, None, site))
                if is_objective:
                    yield self._candidate(ref, meaning, site)

    def _is_imported_objective(self, ref: Ref, meaning: External) -> bool:
        """Imported names also hold the names of built-in losses, as do options and settings."""
        package, name = meaning.name.partition(".")[0], meaning.name.rpartition(".")[2]
        is_setting = (
            name.isupper() or package in ("argparse", "os", "json", "yaml", "sys") or "suggest" in name
        )
        is_direct = isinstance(ref.expr, ast.Call) or name != "objective"
        return (
            is_direct
            and not is_setting
            and bool(names.words(meaning.name) & (names.OBJECTIVE | names.LOSS | {"losses", "objectives"}))
        )

    def product(self, function: Scope) -> Scope | None:
        """What a factory returns."""
        products = [self.resolver.function(self.resolver.meaning(returned)) for returned in function.returns]
        return next((product for product in products if product), None)

    def _is_lambda_objective(self, meaning: Meaning) -> bool:
        match meaning:
            case Ref(ast.Lambda(ast.arguments(args=[one, two, *_]), ast.Tuple([first, _]) as body)):
                roles = {names.role(one.arg), names.role(two.arg)}
                reads_rows = roles == {"label", "score"} or "get_label" in ast.unparse(body)
                assert isinstance(meaning, Ref)
                return reads_rows and shapes.may_be_gradient(meaning.to(first))
        return False

    def _made(self) -> Iterator[Candidate]:
        """Objectives that the file builds with its own arguments, but hands to no engine in sight."""
        for step in self.module.steps:
            in_objective = any(
                self.likeness(scope) for scope in (step.scope, step.scope.parent) if scope and scope.parent
            )
            inner: set[ast.AST] = set()
            for node in () if in_objective or isinstance(step.node, ast.ClassDef) else step.nodes:
                if (
                    not isinstance(node, ast.Call | ast.Lambda)
                    or node in inner
                    or not self._builds(Ref(node, step))
                ):
                    continue
                ref = Ref(node, step)
                meaning = self.resolver.meaning(ref)
                if isinstance(meaning, Instance):
                    made = list(self._of_class(meaning.of, ref))
                elif self.likeness(self.resolver.function(meaning)) or self._is_lambda_objective(meaning):
                    made = [self._candidate(ref, meaning)]
                else:
                    made = []
                inner |= set(ast.walk(node)) if made else set()
                yield from made

    def _builds(self, ref: Ref) -> bool:
        if isinstance(ref.expr, ast.Lambda):
            return len(ref.expr.args.args) >= 2
        return last_name(ref.expr) in self._makers

    def _defined(self) -> Iterator[Candidate]:
        for function in self.module.functions:
            step = function.defined_at
            if (
                step
                and not function.owner
                and self.is_in_force(function.name, step)
                and self.likeness(function)
            ):
                following = step.scope.steps[step.index + 1 :]
                after = next(
                    (s for s in reversed(following) if s.blocks[: len(step.blocks)] == step.blocks), None
                )
                end = Step(step.scope, (after or step).index + 1, ast.Pass(), step.blocks)
                yield self._candidate(Ref(name_node(function.name), end), function)
        for node, step in self.module.classes.items():
            if self.is_in_force(node.name, step) and not self._is_abstract(Class(node, step)):
                yield from self._of_class(Class(node, step), Ref(name_node(node.name), step.scope.end))

    def is_in_force(self, name: str, step: Step) -> bool:
        """Not replaced by a later definition."""
        later = [other for other in step.scope.binders[name] if other.index > step.index]
        return not any(
            isinstance(other.node, FunctionNode | ast.ClassDef) and other.blocks == step.blocks
            for other in later
        )

    def _is_abstract(self, owner: Class) -> bool:
        methods = self.resolver.methods(owner)
        if not any(self.likeness(method) for method in methods.values()):
            return True
        if any(method.decorated("abstractmethod") for method in methods.values()):
            return True
        used = {
            node.attr
            for method in methods.values()
            for node in method.nodes
            if isinstance(node, ast.Attribute) and last_name(node.value) == method.receiver
        }
        stubs = {
            name
            for name, method in methods.items()
            if not method.returns
            and len(method.steps) <= 2
            and not any(isinstance(s.node, ast.Assign) for s in method.steps)
        }
        others = [Class(node, step) for node, step in self.module.classes.items() if node is not owner.node]
        has_children = any(owner in self.resolver.lineage(other) for other in others)
        undefined = [name for name in used if name not in methods and not self.resolver.stored(owner, name)]
        return bool(used & stubs) or (has_children and bool(undefined))

    def _of_class(self, owner: Class, ref: Ref) -> Iterator[Candidate]:
        for name, method in self.resolver.methods(owner).items():
            if self.likeness(method):
                is_entry = name in ENTRY_METHODS
                candidate = self._candidate(ref, Instance(owner) if is_entry else Method(owner, method))
                candidate.method = None if is_entry else name
                yield candidate

    def name_of(self, ref: Ref, meaning: Meaning) -> str:
        """As the user would call it: a factory's product goes by the factory's name."""
        function, owner = self.resolver.function(meaning), self._owner(meaning)
        if owner:
            return (
                f"{owner.node.name}.{function.name}"
                if function and isinstance(meaning, Method)
                else owner.node.name
            )
        if function:
            maker = function.parent
            return maker.name if maker and maker.parent and self.product(maker) is function else function.name
        statement = ref.step.node
        assigned = (
            last_name(statement.targets[0])
            if isinstance(statement, ast.Assign) and statement.value is ref.expr
            else ""
        )
        return last_name(ref.expr) or assigned or "<lambda>"

    def _candidate(self, ref: Ref, meaning: Meaning, site: CallSite | None = None) -> Candidate:
        function, owner = self.resolver.function(meaning), self._owner(meaning)
        aliases = {last_name(ref.expr), owner.node.name if owner else "", function.name if function else ""}
        if isinstance(ref.step.node, ast.Assign) and ref.step.node.value is ref.expr:
            aliases.add(last_name(ref.step.node.targets[0]))
        weak = site is None and self.likeness(function) == Likeness.WEAK
        return Candidate(
            self.name_of(ref, meaning), ref, function, site, weak=weak, aliases=aliases - {"", "partial"}
        )


def _is_variadic(function: Scope) -> bool:
    return isinstance(function.node, FunctionNode) and function.node.args.vararg is not None


def _partial(call: ast.Call) -> ast.expr:
    """`objective(alpha=0.3)` as the partial that it must mean."""
    partial = ast.parse("__import__('functools').partial", mode="eval").body
    return ast.fix_missing_locations(ast.Call(partial, [call.func], call.keywords))
