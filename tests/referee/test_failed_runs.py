"""Damaged evidence and failed runs never count in a method's favour, nor against it for ever."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

from calibrant.claims.outcome import OUTCOME
from calibrant.core.cache import ReplicateCache
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.protocol import Runner
from calibrant.referee.rates import error_and_power
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario
from calibrant.referee.summary import curves
from tests.support import check, outcome

SIZE = OUTCOME.itemsize + 8


@pytest.mark.parametrize(
    ("damage", "usable"),
    [
        (lambda saved: saved, 4),
        (lambda saved: bytes(len(saved)), 0),
        (lambda saved: saved[:-1], 3),
        (lambda saved: saved[: SIZE + 3] + b"\x01" + saved[SIZE + 4 :], 1),
        (lambda saved: saved[: 2 * SIZE] * 2, 2),
    ],
    ids=["intact", "zeroed", "cut short", "one bit", "misplaced"],
)
def test_only_intact_replicates_are_replayed(tmp_path, damage, usable):
    outcomes = np.zeros(4, OUTCOME)
    outcomes["false"] = range(4)
    ReplicateCache(tmp_path, "terms", OUTCOME).write(0, outcomes)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert (
        ReplicateCache(tmp_path, "terms", OUTCOME).read(0, 9).tobytes()
        == outcomes[:usable].tobytes()
    )


def test_zeroed_evidence_changes_no_verdict(tmp_path):
    first = check("t", correction="none", out=tmp_path)
    for path in (tmp_path / "evidence").iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    again = check("t", correction="none", out=tmp_path, resume=True)
    assert (again.verdict, again.checks) == ("REVISE", first.checks)


@dataclass
class Failing:
    """Fails on the draws whose list has a length for which `when` is true."""

    inner: Runner
    when: object
    workers: None = None

    def __call__(self, draws):
        batch = self.inner(draws)
        if draws.y is None:
            return batch
        p = np.sort(np.exp(batch.result.log_p))
        lengths = (p <= 0.05 * np.arange(1, 401) / 400).sum(axis=1)
        return batch._replace(errors=tuple("it broke" if self.when(n) else None for n in lengths))


def fail(patch, when):
    plain = DeviceMethod.runner

    def runner(method, *terms):
        return Failing(plain(method, *terms), when) if method.name == "t" else plain(method, *terms)

    patch.setattr(DeviceMethod, "runner", runner)


def test_a_method_that_fails_on_an_empty_list_is_not_certified(monkeypatch):
    fail(monkeypatch, lambda length: length == 0)
    verdict = check("t")
    assert outcome(verdict) == ("REVISE", "method-fails")
    (gate,) = (each for each in verdict.checks if each.name == "failures")
    assert gate.status == "fail" and gate.bound <= gate.low <= gate.estimate <= gate.high


def test_resuming_runs_a_failed_replicate_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        fail(patch, lambda length: length % 2)
        assert outcome(check("t", out=tmp_path)) == ("REVISE", "method-fails")
    assert check("t", out=tmp_path, resume=True).checks == check("t").checks


def test_a_failed_run_has_no_power_in_any_verb():
    seen = np.zeros(4, OUTCOME)
    seen["planted"], seen["discoveries"], seen["failed"] = 10, 8, [0, 0, 1, 1]
    in_compare = curves(Scenario("relabelled", "matched"), seen, Settings()).power
    assert in_compare == error_and_power(seen, "fdr")[1].mean() == 0.4


def test_rare_failures_are_certified_only_once_their_own_gate_passes(monkeypatch):
    runs = count()
    fail(monkeypatch, lambda length: next(runs) == 0)
    verdict = check("t")
    gates = {each.name: each.status for each in verdict.checks if each.gate}
    assert (verdict.verdict, gates["failures"]) == ("CERTIFY", "pass")
