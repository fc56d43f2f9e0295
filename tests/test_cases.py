"""Files as people write them, each with a labelled verdict."""

import json
from pathlib import Path

import pytest

import gbcheck

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))
EXIT_CODES = {"ok": {0}, "fail": {1}, "either": {0, 1}}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_verdict_and_cause(case):
    if "import njit" in (FOLDER / case["file"]).read_text(encoding="utf-8"):
        pytest.importorskip("numba")
    report = gbcheck.check(FOLDER / case["file"], cache=False)
    assert report.exit_code in EXIT_CODES[case["verdict"]], report
    assert not case["any_of"] or report.codes & set(case["any_of"]), report
    assert not report.codes & set(case["none_of"]), report


@pytest.mark.parametrize("seed", range(10))
def test_a_helper_named_like_a_loss_is_never_taken_for_it(seed):
    report = gbcheck.check(FOLDER / "retention/churnkit/boosting.py", fit=False, cache=False, seed=seed)
    assert report.verdict == "pass" and report.objectives[0].loss is None
