"""Puts root causes first, and ties each consequence to its root."""

from __future__ import annotations

from gbcheck.findings import Finding

_TRAINING = (
    "training-stalls",
    "training-diverges",
    "training-crashes",
    "training-slow",
    "not-portable",
    "start-score",
)
_SHAPE = ("hessian-negative", "hessian-zero", "hessian-tiny")
# Each root with what it explains, likeliest root first.
_EXPLAINS = {
    "wiring": ("objective-raises",),
    "bad-return": _TRAINING,
    "objective-raises": _TRAINING,
    "non-finite": ("gradient-sign", "gradient-mismatch", "hessian-mismatch", *_SHAPE, *_TRAINING),
    "gradient-mismatch": ("gradient-sign", "hessian-mismatch", *_TRAINING),
    "gradient-sign": ("hessian-mismatch", *_TRAINING),
    "hessian-mismatch": (*_SHAPE, *_TRAINING),
    "hessian-negative": _TRAINING,
    "hessian-zero": _TRAINING,
    "hessian-tiny": _TRAINING,
    "hessian-surrogate": ("training-diverges", "not-portable", "non-finite"),
}
_RANK = {"error": 0, "warning": 1, "note": 2}


def ordered(findings: list[Finding]) -> list[Finding]:
    """Without repeats of a code, each consequence after its root, the gravest first."""
    by_code: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: _RANK[finding.severity]):
        by_code.setdefault((finding.code, finding.message if finding.code == "wiring" else ""), finding)
    unique = list(by_code.values())
    _escalate(unique)
    codes = {finding.code: finding for finding in reversed(unique)}
    for code, consequences in _EXPLAINS.items():
        root = codes.get(code)
        for finding in unique if root and root.severity != "note" else ():
            is_graver = _RANK[finding.severity] < _RANK[root.severity] and code != "hessian-surrogate"  # type: ignore[union-attr]
            if (
                finding.code in consequences
                and not finding.caused_by
                and not is_graver
                and _top(root, codes) is not finding
            ):  # type: ignore[arg-type]
                finding.caused_by = code
    for finding in unique:
        top = _top(finding, codes)
        finding.caused_by = None if top is finding else top.code

    def position(finding: Finding) -> tuple[int, int, bool]:
        top = _top(finding, codes)
        gravest = min(_RANK[other.severity] for other in unique if _top(other, codes) is top)
        return gravest, unique.index(top), finding is not top

    return sorted(unique, key=position)


def _escalate(findings: list[Finding]) -> None:
    """A Hessian that is bad only in a region is an error once a trial fails by it."""
    codes = {finding.code for finding in findings if finding.severity == "error"}
    if codes and codes <= {*_TRAINING[:3], "non-finite"} and codes & set(_TRAINING):
        for finding in findings:
            if finding.code in _SHAPE:
                finding.severity = "error"


def _top(finding: Finding, codes: dict[str, Finding]) -> Finding:
    while finding.caused_by in codes:
        finding = codes[finding.caused_by]
    return finding
