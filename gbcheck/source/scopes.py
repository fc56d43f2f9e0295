"""A file as scopes of numbered steps: which statement binds or changes which name, and when."""

from __future__ import annotations

import ast
import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gbcheck.source import syntax
from gbcheck.source.files import MAX_NESTING, SourceFile
from gbcheck.source.notebooks import cell_statements
from gbcheck.source.syntax import DEFINITIONS, Comprehension, FunctionNode, last_name, root_name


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
    is_private: bool = False  # the `for` of a comprehension, whose names do not outlive it

    def within(self, header: Step) -> bool:
        return Block(header, True) in self.blocks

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
                roots += self.node.decorator_list
            case _:
                roots = [self.node]
        unrolled = self.scope.module.comprehensions
        for node in roots:
            if node not in unrolled:
                roots.extend(ast.iter_child_nodes(node))
        return roots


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
        self.globals: set[str] = set()  # named in a `global` statement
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

    @property
    def extra_keywords(self) -> str | None:
        """The name of its `**` parameter."""
        kwarg = None if isinstance(self.node, ast.Module) else self.node.args.kwarg
        return kwarg.arg if kwarg else None

    @property
    def is_in_force(self) -> bool:
        """Of a function: not replaced by a later definition."""
        return self.defined_at is not None and not self.defined_at.scope.replaces(self.name, self.defined_at)

    @cached_property
    def handed_over(self) -> dict[str, list[tuple[Ref, ast.expr]]]:
        """The calls whose result is discarded, each with what it calls, by the names passed to them."""
        found = defaultdict(list)
        for step in self.steps:
            match step.node:
                case ast.Expr(ast.Call(func, args) as call):
                    for arg in args:
                        if isinstance(arg, ast.Name | ast.Attribute):
                            found[ast.unparse(arg)].append((Ref(call, step), func))
        return dict(found)

    def replaces(self, name: str, definition: Step) -> bool:
        """Whether a later definition of the name always follows this one."""
        for other in reversed(self.binders.get(name, ())):
            if other.index <= definition.index:
                break
            if isinstance(other.node, DEFINITIONS) and other.blocks == definition.blocks[: len(other.blocks)]:
                return True
        return False

    def end_of_block(self, step: Step) -> int:
        """The index that follows the innermost block around a step."""
        depth, index = len(step.blocks), step.index + 1
        while depth and index < len(self.steps) and self.steps[index].blocks[:depth] == step.blocks:
            index += 1
        return index if depth else len(self.steps)

    def is_inside(self, other: Scope) -> bool:
        return self.parent is not None and (self.parent is other or self.parent.is_inside(other))

    def is_local(self, name: str) -> bool:
        """Whether the name belongs to this function or to one around it."""
        return self.parent is not None and (
            name in self.binders or name in self.parameters or self.parent.is_local(name)
        )

    def decorated(self, name: str) -> bool:
        return any(last_name(decorator) == name for decorator in getattr(self.node, "decorator_list", ()))

    def binders_before(self, name: str, step: Step) -> Iterator[Step]:
        """The steps that may have given `name` its value when `step` runs, latest first."""
        binders = self.binders.get(name, ())
        for position in reversed(range(bisect.bisect_left(binders, step.index, key=lambda s: s.index))):
            binder = binders[position]
            if not excludes(binder, step) and (not binder.is_private or step.within(binder)):
                yield binder

    def _add(self, body: list[ast.stmt], blocks: tuple[Block, ...]) -> None:
        if len(blocks) > MAX_NESTING:
            raise self.module.file.too_deep()
        for node in body:
            match node:
                case ast.If() if (branch := syntax.script_branch(node)) is not None:
                    self._add(branch, blocks)
                case ast.If() | ast.For() | ast.While():
                    header = self._step(node, blocks)
                    self._add(node.body, (*blocks, Block(header, True)))
                    self._add(node.orelse, (*blocks, Block(header, False)))
                case ast.With():
                    self._step(node, blocks)
                    self._add(node.body, blocks)
                case ast.Try() if not syntax.is_one_unit(node):
                    self._add([*node.body, *node.orelse, *node.finalbody], blocks)
                case ast.Match():
                    self._add(syntax.as_ifs(node), blocks)
                case ast.Import() | ast.ImportFrom() if len(node.names) > 1:
                    # One missing name must not take the others with it.
                    for alias in node.names:
                        self._step(type(node)(**{**vars(node), "names": [alias]}), blocks)
                case _ if (inner := cell_statements(node)) is not None:
                    self._add(inner, blocks)
                case _:
                    self._step(node, blocks)

    def _unroll(self, node: Comprehension, blocks: tuple[Block, ...]) -> None:
        """Adds a comprehension's loops as steps, so that a call in it has a value for their variables."""
        for clause in node.generators:
            loop = ast.copy_location(ast.For(clause.target, clause.iter, [], []), node)
            header = self._step(loop, blocks)
            header.is_private = True
            blocks = (*blocks, Block(header, True))
        element = ast.copy_location(ast.Tuple([syntax.element_of(node)], ast.Load()), node)
        self.module.comprehensions[node] = self._step(ast.copy_location(ast.Expr(element), node), blocks)

    def _step(self, node: ast.stmt, blocks: tuple[Block, ...]) -> Step:
        value = node.iter if isinstance(node, ast.For) else getattr(node, "value", None)
        if isinstance(value, Comprehension):
            self._unroll(value, blocks)
        step = Step(self, len(self.steps), node, blocks)
        self.steps.append(step)
        for name in self.names_bound_by(step):
            self.binders[name].append(step)
        for name in {root_name(changed) for changed in syntax.changed_objects(node)}:
            self.modifiers[name].append(step)
        if isinstance(node, ast.Global) and self.defined_at:
            self.globals.update(node.names)
        elif isinstance(node, FunctionNode):
            Scope(self.module, node, step)
        elif isinstance(node, ast.ClassDef):
            self._add_class(node, step)
        return step

    def _add_class(self, node: ast.ClassDef, step: Step) -> None:
        self.module.classes[node] = step
        for member in node.body:
            if isinstance(member, FunctionNode):
                Scope(self.module, member, step, node)

    def names_bound_by(self, step: Step) -> set[str]:
        names = syntax.bound_names(step.node)
        if self.module.has_walrus:
            names |= {node.target.id for node in step.nodes if isinstance(node, ast.NamedExpr)}
        return names


class Module:
    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.scopes: dict[ast.AST, Scope] = {}
        self.classes: dict[ast.ClassDef, Step] = {}
        self.comprehensions: dict[ast.AST, Step] = {}  # the step that evaluates each one's element
        self.has_walrus = ":=" in file.text
        self.top = Scope(self, file.parse())

    @property
    def steps(self) -> Iterator[Step]:
        return (step for scope in self.scopes.values() for step in scope.steps)

    @cached_property
    def functions(self) -> list[Scope]:
        return [scope for scope in self.scopes.values() if scope is not self.top]

    @cached_property
    def decorators(self) -> set[str]:
        return {
            last_name(node) for scope in self.functions for node in getattr(scope.node, "decorator_list", ())
        }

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
    def deferred_calls(self) -> dict[str, list[tuple[Ref, ast.expr]]]:
        """`partial(f, x)`, `submit(f, x)` and `delayed(f)(x)`, each as the call `f(x)` and its `f`."""
        found = defaultdict(list)
        for ref in (ref for name in ("partial", "submit", "delayed") for ref in self.calls.get(name, ())):
            match ref.expr:
                case ast.Call(ast.Call(_, [func]), args, keywords) | ast.Call(_, [func, *args], keywords):
                    if args or keywords:
                        call = ast.copy_location(ast.Call(func, args, keywords), ref.expr)
                        found[last_name(func)].append((ref.to(call), func))
        return dict(found)

    @cached_property
    def imports(self) -> list[tuple[ast.Import | ast.ImportFrom, Step]]:
        """Every import statement, wherever it stands."""
        return [
            (node, step)
            for step in self.steps
            if isinstance(step.node, ast.Import | ast.ImportFrom | ast.Try)
            for node in step.nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
        ]

    @cached_property
    def imported(self) -> set[str]:
        """The top-level packages that it imports."""
        return {
            (alias.name if isinstance(node, ast.Import) else node.module or "").partition(".")[0]
            for node, _ in self.imports
            for alias in node.names
        }

    @cached_property
    def set_by_functions(self) -> set[str]:
        """The globals that its functions assign to."""
        return {name for scope in self.functions for name in scope.globals if name in scope.binders}


def excludes(one: Step, other: Step) -> bool:
    """Whether the two steps lie in opposite branches of one `if`."""
    for mine, theirs in zip(one.blocks, other.blocks, strict=False):
        if mine != theirs:
            return mine.header is theirs.header and isinstance(mine.header.node, ast.If)
    return False
