"""The method crashes, hangs or returns no usable table, on the real data or on many draws.

A failed run counts as a full loss, so a method cannot pass by failing where it would be wrong.

Fix: mend the error that the finding quotes. Draws may hold features that are all zero.
"""

from calibrant.findings.finding import Fault, Finding

FAULT = Fault("method-fails", "REVISE")
_FIX = "Mend that error, and check again."


def on_real_data(method: str, error: str) -> Finding:
    return FAULT(f"{method} failed on the real data:\n{error}", _FIX)


def on_draws(method: str, failed: int, runs: int, error: str | None) -> Finding:
    return FAULT(f"{method} failed in {failed} of {runs} runs. The first error:\n{error}", _FIX)


def on_twins(method: str, error: str) -> Finding:
    return FAULT(f"{method} failed on copies of the study that differ by 1%:\n{error}", _FIX)
