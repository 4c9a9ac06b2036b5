"""The referee on studies whose right verdict is known."""

import pytest

from benchmarks.cases import PUBLIC, SIMULATED, STUDIES
from calibrant import device
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from tests.support import needs_shared


@pytest.mark.parametrize(
    "case", [*SIMULATED, *(pytest.param(case, marks=needs_shared) for case in PUBLIC)], ids=str
)
def test_verdict(case):
    verdict = Referee(STUDIES[case.study](), Settings(), device.choose()).judge(case.resolved)
    blocking = [finding.code for finding in verdict.findings if finding.blocking]
    assert (verdict.verdict, blocking) == (case.verdict, [case.code] if case.code else [])
