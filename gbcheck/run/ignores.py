"""Sets aside the findings that the user has accepted, in the settings or in a comment."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from gbcheck.findings import ObjectiveResult, Place

_COMMENT = re.compile(r"#\s*gbcheck:\s*ignore\[([^\]]*)\]")


def commented_codes(places: Iterable[Place]) -> set[str]:
    lists = [codes for place in places for codes in _COMMENT.findall(place.source)]
    return {code for codes in lists for code in re.findall(r"[^,\s]+", codes)}


def set_aside(result: ObjectiveResult, accepted: set[str]) -> None:
    """A comment on a finding's own line counts too, wherever that is."""
    kept = []
    for finding in result.findings:
        if finding.code in accepted | commented_codes([finding.place] if finding.place else []):
            result.ignored.append(finding)
        else:
            kept.append(finding)
    codes = {finding.code for finding in kept}
    result.findings = [
        finding if finding.caused_by in codes else replace(finding, caused_by=None) for finding in kept
    ]
