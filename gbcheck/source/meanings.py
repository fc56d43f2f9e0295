"""The things that an expression can stand for."""

from __future__ import annotations

import ast
from functools import cache
from typing import NamedTuple

from gbcheck.source.scopes import Module, Ref, Scope, Step

ENTRY_METHODS = ("calc_ders_range", "calc_ders_multi", "__call__")


class Class(NamedTuple):
    node: ast.ClassDef
    step: Step


class Instance(NamedTuple):
    of: Class


class Method(NamedTuple):
    of: Class
    function: Scope


class External(NamedTuple):
    """Something imported from an installed or missing package."""

    name: str


# A Ref is an expression that leads no further, such as a literal or a lambda that does its own maths.
Meaning = Scope | Class | Instance | Method | Module | External | Ref | None


@cache
def name_node(name: str) -> ast.Name:
    """One node per name, so that looking a name up in a module is remembered and cannot loop."""
    return ast.fix_missing_locations(ast.Name(name, ast.Load()))
