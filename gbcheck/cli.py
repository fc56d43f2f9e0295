"""The command line: the only part that prints or picks an exit code."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
import time
from typing import Any, NoReturn

from gbcheck import settings
from gbcheck.findings import Problem, Results, UsageError
from gbcheck.hints import ENGINES
from gbcheck.version import __version__

_EPILOG = """exit codes: 0 no error; 1 an error (with --strict, or a warning); 2 something could not be checked.
gbcheck runs the objective's own code. It is not a sandbox."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see gbcheck --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "gbcheck",
        usage="gbcheck TARGET... [options]",
        description="Check custom objectives for LightGBM, XGBoost and CatBoost.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "targets",
        nargs="*",
        metavar="TARGET",
        help='FILE.py, FILE.ipynb, FOLDER, FILE::name, "FILE::make(alpha=0.3)" or package.module::name',
    )
    add("--explain", metavar="CODE", help="explain a finding, with a broken and a mended example")
    add("--version", action="version", version=f"gbcheck {__version__}")

    add = parser.add_argument_group("overriding what is inferred").add_argument
    add(
        "--loss",
        metavar="NAME",
        help="the gradient's loss: a name in the file, or a standard loss such as huber",
    )
    add("--task", help=", ".join(settings.TASKS))
    add("--interface", help=", ".join(settings.INTERFACES))

    add = parser.add_argument_group("trial fits").add_argument
    add(
        "--engine",
        dest="engines",
        action="append",
        metavar="NAME",
        help=f"{', '.join(ENGINES)}; repeatable (default: all)",
    )
    add("--no-fit", dest="fit", action="store_const", const=False, help="check the derivatives only")
    add("--data", metavar="FILE", help="use your own table: CSV, TSV or Parquet")
    add("--target", action="append", metavar="COL", help="its label column; repeat for several targets")
    for name in ("weight", "group", "offset"):
        add(f"--{name}", metavar="COL", help=f"its {name} column")
    add("--rounds", type=int, metavar="N", help="rounds in each trial (default: 30)")
    add(
        "--param",
        dest="params",
        action="append",
        metavar="KEY=VALUE",
        help="a training parameter; repeatable",
    )
    add("--seed", type=int, metavar="N", help="for generated data and sampling (default: 0)")
    add("--timeout", type=float, metavar="SECONDS", help="the longest that one call may take (default: 30)")

    add = parser.add_argument_group("reporting").add_argument
    add("--format", choices=("text", "json", "github"), default="text")
    add("--html", metavar="FILE", help="also write a page with plots")
    add("--strict", action="store_const", const=True, help="fail on warnings too")
    add("--ignore", action="append", metavar="CODE", help="accept a finding; repeatable")
    add("--allow-empty", action="store_const", const=True, help="pass when no objective is found")
    add(
        "--no-cache", dest="cache", action="store_const", const=False, help="neither read nor write the cache"
    )
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2


def _run(argv: list[str]) -> int:
    format_ = "text"
    try:
        given = vars(_parser().parse_intermixed_args(argv))
        targets, format_, page, code = (given.pop(name) for name in ("targets", "format", "html", "explain"))
        if code:
            from gbcheck.render.explain import explain

            print(explain(code))
            return 0
        if not targets:
            raise UsageError("name a file to check, as in `gbcheck my_objective.py` (see gbcheck --help)")
        if page:
            _refuse_to_overwrite(page)
        results = _check(targets, given)
        results.command = shlex.join(["gbcheck", *argv])
        if page:
            _write_page(results, page)
    except UsageError as error:
        results = Results(problems=[Problem(str(error))])
    _print(results, format_)
    return results.exit_code


def _check(targets: list[str], given: dict[str, Any]) -> Results:
    from gbcheck.run import session
    from gbcheck.run.targets import plan

    given["params"] = given["params"] and dict(map(_parameter, given["params"]))
    given["ignore"] = given["ignore"] and [
        code.strip() for codes in given["ignore"] for code in codes.split(",")
    ]
    project = settings.load(given)
    started = time.monotonic()

    def show(done: int, total: int) -> None:
        if sys.stderr.isatty() and (elapsed := time.monotonic() - started) > 1.5:
            print(f"\rchecked {done} of {total} ({elapsed:.0f} s)", end="", file=sys.stderr, flush=True)

    try:
        return session.run(plan(targets, project), project, show)
    finally:
        if sys.stderr.isatty():
            print(f"\r{' ' * 40}\r", end="", file=sys.stderr, flush=True)


def _parameter(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise UsageError(f"--param takes KEY=VALUE, not {text!r}")
    for kind in (int, float):
        try:
            return key, kind(value)
        except ValueError:
            continue
    return key, value


def _refuse_to_overwrite(page: str) -> None:
    """A forgotten file name would make the next target the page."""
    if os.path.exists(page) and not page.lower().endswith((".html", ".htm")):
        raise UsageError(f"--html would overwrite {page}; give a name that ends in .html")


def _write_page(results: Results, path: str) -> None:
    from gbcheck.render.html import page

    text = page(results)
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)
    except OSError as error:
        results.problems.append(Problem(f"cannot write {path}: {error.strerror}"))


def _print(results: Results, format_: str) -> None:
    from gbcheck.render import github, json, terminal

    if format_ != "text":
        print((json if format_ == "json" else github).render(results), flush=True)
        return
    stream = sys.stderr if results.problems and not results.objectives else sys.stdout
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    style = terminal.Style(colour, (stream.encoding or "").lower().startswith("utf"))
    print(terminal.render(results, style), file=stream, flush=True)
