"""The method makes far fewer errors than it claims, and pays for that in power.

Its claim holds, so this does not block a certificate. The usual causes are a correction that is
stricter than the claim needs, a correction applied twice, or a model that leaves out a known source
of variation.

Fix: none is needed. For a longer list, see whether one of those applies.
"""

from calibrant.findings.finding import Fault, Finding
from calibrant.findings.inflation import percent

FAULT = Fault("conservative", None)

_FAR_BELOW = 1 / 5
_POWER_KEPT = 0.8


def note(
    method: str, words: str, rate: float, nominal: float, power: float, reference_power: float
) -> Finding | None:
    """`rate` is from the hardest null. The powers are from the same draws."""
    if not (
        rate < _FAR_BELOW * nominal
        and power < min(_POWER_KEPT * reference_power, reference_power - 0.05)
    ):
        return None
    return FAULT(
        f"{method} is far more conservative than it claims: its {words} is {percent(rate)}, and it "
        f"finds {power:.0%} of the planted effects where the reference finds "
        f"{reference_power:.0%}.",
        "For a longer list, look for a correction that is stricter than the claim needs, or a "
        "source of variation that the model leaves out.",
    )
