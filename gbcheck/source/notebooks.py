"""Makes plain Python of IPython input, line for line."""

from __future__ import annotations

import ast
import json
import re
import warnings

_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "px")
_TIMED = re.compile(r"^(\s*)%time\s+")
_MAGIC = re.compile(r"^(\s*)(%+[A-Za-z]|!(?!=)|\?|[\w.]+\?\??\s*$)")
_CAPTURED = re.compile(r"^(\s*[\w, ]+=\s*)[!%]\w")
_DEFINES = re.compile(r"^\s*(def|class)\s+\w+\s*[(:]", re.MULTILINE)
_HIDDEN_NAMES = re.compile(r"^\s*%(run|store|load|pylab)\b", re.MULTILINE)


def code_cells(content: bytes) -> dict[int, str]:
    """The code cells by number, counting every cell from 1."""
    notebook = json.loads(content)
    try:
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language") or "python"
        if not language.lower().startswith("python"):
            return {}
        return {
            number: "".join(cell["source"]).replace("\r\n", "\n").replace("\r", "\n")
            for number, cell in enumerate(notebook["cells"], 1)
            if cell["cell_type"] == "code"
        }
    except (KeyError, TypeError, AttributeError):
        raise ValueError("it has no list of cells in format 4") from None


def joined(cells: dict[int, str]) -> tuple[str, tuple[tuple[int, int], ...], bool]:
    """The cells as one text, where each starts, and whether names may be defined out of sight."""
    lines: list[str] = []
    starts = []
    incomplete = False
    for number, code in cells.items():
        python = without_magics(code)
        # A scratch cell that never ran is no reason to refuse the notebook; a broken definition is.
        if not _parses(python) and not _DEFINES.search(python):
            python, incomplete = "", True
        incomplete = incomplete or bool(_HIDDEN_NAMES.search(code))
        starts.append((len(lines) + 1, number))
        lines += python.split("\n")
    return "\n".join(lines), tuple(starts), incomplete


def exported_script(text: str) -> str:
    """A script as Python can parse it, if magics left by an export were all that stood in the way."""
    if not re.search(r"^\s*(%+[A-Za-z]|![A-Za-z])", text, re.MULTILINE) or _parses(text):
        return text
    return _without_line_magics(text)


def cell_statements(statement: ast.stmt) -> list[ast.stmt] | None:
    """The code inside an exported `get_ipython().run_cell_magic("time", "", CODE)`, placed on that line."""
    match statement:
        case ast.Expr(
            ast.Call(ast.Attribute(attr="run_cell_magic"), [ast.Constant(magic), _, ast.Constant(str(code))])
        ) if magic in _PYTHON_CELL_MAGICS and _parses(python := without_magics(code)):
            tree = ast.parse(python)
            for node in ast.walk(tree):
                ast.copy_location(node, statement)
            return tree.body
    return None


def without_magics(code: str) -> str:
    if magic := re.match(r"\s*%%(\w+)", code):
        if magic[1] not in _PYTHON_CELL_MAGICS:
            return ""
        code = re.sub(r"%%.*", "", code, count=1)
    if _parses(code):
        return code
    python = _without_line_magics(code)
    # IPython forgives a cell that is indented as a whole.
    indent = re.match(r"(?:[ \t]*\n)*([ \t]*)", python)
    return re.sub(f"(?m)^{indent[1]}", "", python) if indent and indent[1] else python


def _without_line_magics(code: str) -> str:
    lines = []
    continued = False
    for line in code.split("\n"):
        line = _TIMED.sub(r"\1", line)
        magic, captured = _MAGIC.match(line), _CAPTURED.match(line)
        if continued:
            lines.append("")
        elif magic:
            lines.append(f"{magic[1]}pass")
        elif captured:
            lines.append(f"{captured[1]}get_ipython()")
        else:
            lines.append(line)
        continued = bool(continued or magic or captured) and line.endswith("\\")
    return "\n".join(lines)


def _parses(code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
