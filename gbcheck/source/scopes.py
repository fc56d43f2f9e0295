"""A file as scopes of numbered steps: which statement binds or changes which name, and under what condition."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gbcheck.source.files import MAX_NESTING, SourceFile
from gbcheck.source.notebooks import cell_statements

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Block(NamedTuple):
    """An `if`, `for` or `while` that a step is inside."""

    header: Step
    taken: bool  # False in its `else`


@dataclass(eq=False)
class Step:
    """A simple statement, a definition, or the header of a compound statement."""

    scope: Scope
    index: int
    node: ast.stmt
    blocks: tuple[Block, ...]

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """What running this step evaluates: not the bodies of its definitions or blocks."""
        match self.node:
            case ast.If(test) | ast.While(test):
                roots: list[ast.AST] = [test]
            case ast.For(target, items):
                roots = [target, items]
            case ast.With(items):
                roots = list(items)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                roots = [*self.node.decorator_list, self.node.args]
            case ast.ClassDef():
                roots = [part for part in self.node.body if not isinstance(part, DEFINITIONS)]
            case _:
                roots = [self.node]
        return [node for root in roots for node in ast.walk(root)]


class Ref(NamedTuple):
    """An expression, and the step at which its names are to be looked up."""

    expr: ast.expr
    step: Step

    def to(self, expr: ast.expr) -> Ref:
        return Ref(expr, self.step)


class Scope:
    """A module, or the body of one function."""

    def __init__(
        self,
        module: Module,
        node: ast.Module | FunctionNode,
        defined_at: Step | None = None,
        owner: ast.ClassDef | None = None,
    ) -> None:
        self.module, self.node, self.defined_at, self.owner = module, node, defined_at, owner
        self.steps: list[Step] = []
        self.binders: dict[str, list[Step]] = defaultdict(list)
        self.modifiers: dict[str, list[Step]] = defaultdict(list)
        module.scopes[node] = self
        self._add(node.body, ())
        self.end = Step(self, len(self.steps), ast.Pass(), ())

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")

    @property
    def first_line(self) -> int:
        """Of a function, counting its decorators."""
        return min(
            getattr(node, "lineno", 1) for node in (self.node, *getattr(self.node, "decorator_list", ()))
        )

    @property
    def parent(self) -> Scope | None:
        return self.defined_at.scope if self.defined_at else None

    @cached_property
    def parameters(self) -> dict[str, ast.expr | None]:
        """Each parameter's default."""
        if isinstance(self.node, ast.Module):
            return {}
        args = self.node.args
        positional = [*args.posonlyargs, *args.args]
        defaults = [None] * (len(positional) - len(args.defaults)) + list(args.defaults)
        named = zip([*positional, *args.kwonlyargs], [*defaults, *args.kw_defaults], strict=True)
        variadic = {arg.arg: None for arg in (args.vararg, args.kwarg) if arg}
        return {arg.arg: default for arg, default in named} | variadic

    @cached_property
    def receiver(self) -> str | None:
        """The name of a method's `self` or `cls`."""
        if self.owner is None or self.decorated("staticmethod"):
            return None
        return next(iter(self.parameters), None)

    @cached_property
    def positional(self) -> list[str]:
        if isinstance(self.node, ast.Module):
            return []
        names = [arg.arg for arg in (*self.node.args.posonlyargs, *self.node.args.args)]
        return names[1:] if self.receiver else names

    @cached_property
    def returns(self) -> list[Ref]:
        return [Ref(s.node.value, s) for s in self.steps if isinstance(s.node, ast.Return) and s.node.value]

    @property
    def nodes(self) -> Iterator[ast.AST]:
        return (node for step in self.steps for node in step.nodes)

    def decorated(self, name: str) -> bool:
        return any(last_name(decorator) == name for decorator in getattr(self.node, "decorator_list", ()))

    def binders_before(self, name: str, step: Step) -> Iterator[Step]:
        """The steps that may have given `name` its value when `step` runs, latest first."""
        for binder in reversed(self.binders.get(name, ())):
            if binder.index < step.index and not excludes(binder, step):
                yield binder

    def _add(self, body: list[ast.stmt], blocks: tuple[Block, ...]) -> None:
        if len(blocks) > MAX_NESTING:
            raise self.module.file.too_deep()
        for node in body:
            match node:
                case ast.If(test) if "__name__" in names_in(test):
                    self._add(node.body, blocks)
                case ast.If() | ast.For() | ast.While():
                    header = self._step(node, blocks)
                    self._add(node.body, (*blocks, Block(header, True)))
                    self._add(node.orelse, (*blocks, Block(header, False)))
                case ast.With():
                    self._step(node, blocks)
                    self._add(node.body, blocks)
                case ast.Try() if not _guards_imports(node):
                    self._add([*node.body, *node.orelse, *node.finalbody], blocks)
                case ast.Match():
                    self._add(
                        [ast.copy_location(_as_if(node.subject, case), node) for case in node.cases], blocks
                    )
                case ast.Import() | ast.ImportFrom() if len(node.names) > 1:
                    # One missing name must not take the others with it.
                    for alias in node.names:
                        self._step(type(node)(**{**vars(node), "names": [alias]}), blocks)
                case _ if (inner := cell_statements(node)) is not None:
                    self._add(inner, blocks)
                case _:
                    self._step(node, blocks)

    def _step(self, node: ast.stmt, blocks: tuple[Block, ...]) -> Step:
        step = Step(self, len(self.steps), node, blocks)
        self.steps.append(step)
        for name in bound_names(node):
            self.binders[name].append(step)
        for name in _modified_names(node):
            self.modifiers[name].append(step)
        if isinstance(node, FunctionNode):
            Scope(self.module, node, step)
        elif isinstance(node, ast.ClassDef):
            self.module.classes[node] = step
            for member in node.body:
                if isinstance(member, FunctionNode):
                    Scope(self.module, member, step, node)
        return step


class Module:
    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.scopes: dict[ast.AST, Scope] = {}
        self.classes: dict[ast.ClassDef, Step] = {}
        self.top = Scope(self, file.parse())

    @property
    def steps(self) -> Iterator[Step]:
        return (step for scope in self.scopes.values() for step in scope.steps)

    @property
    def functions(self) -> list[Scope]:
        return [scope for scope in self.scopes.values() if scope is not self.top]

    @cached_property
    def calls(self) -> dict[str, list[Ref]]:
        """Every call, by the last name of what it calls."""
        found = defaultdict(list)
        for step in self.steps:
            for node in step.nodes:
                if isinstance(node, ast.Call):
                    found[last_name(node.func)].append(Ref(node, step))
        return dict(found)

    @cached_property
    def imported(self) -> set[str]:
        """The top-level packages that it imports anywhere."""
        nodes = [
            n
            for s in self.steps
            if isinstance(s.node, ast.Import | ast.ImportFrom | ast.Try)
            for n in s.nodes
        ]
        plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        parents = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        return {name.partition(".")[0] for name in plain + parents}


def excludes(one: Step, other: Step) -> bool:
    """Whether the two steps lie in opposite branches of one `if`."""
    return any(Block(block.header, not block.taken) in other.blocks for block in one.blocks)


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


def _modified_names(node: ast.stmt) -> set[str]:
    match node:
        case ast.Expr(ast.Call(ast.Name("setattr"), [subject, *_])) | ast.Expr(
            ast.Call(ast.Attribute(subject))
        ):
            return {root_name(subject)}
    return {root_name(target) for target in targets_of(node) if not isinstance(target, ast.Name)}


def _guards_imports(node: ast.Try) -> bool:
    """An optional import and its fallback, which only make sense run together."""
    imports = [isinstance(part, ast.Import | ast.ImportFrom) for part in node.body]
    return any(imports) and all(
        is_import or isinstance(part, ast.Assign | ast.Expr) and len(node.body) <= sum(imports) + 3
        for is_import, part in zip(imports, node.body, strict=True)
    )


def _as_if(subject: ast.expr, case: ast.match_case) -> ast.If:
    """A `case` as an `if`; a pattern other than one value becomes a test that cannot be evaluated."""
    known = case.pattern.value if isinstance(case.pattern, ast.MatchValue) and not case.guard else None
    test = ast.Compare(subject, [ast.Eq()], [known or ast.Name("<pattern>", ast.Load())])
    return ast.If(ast.fix_missing_locations(ast.copy_location(test, subject)), case.body, [])
