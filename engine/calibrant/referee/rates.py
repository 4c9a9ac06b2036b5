"""The error rate and the power of each replicate, for the verbs that take a fixed number."""

from math import nan

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.claims.claim import share
from calibrant.core.cache import Outcomes
from calibrant.core.gate import ErrorRate
from calibrant.numerics.types import Floats

LIST_CLAIMS = ("fdr", "fwer", "pvalue")
"""The claims that come with a power."""


def suffered(loss: ErrorRate, seen: Outcomes) -> Floats:
    """A run that failed has no loss."""
    return np.where(seen["failed"] == 0, loss.of(seen), nan)


def error_and_power(seen: Outcomes, claim: str) -> tuple[Floats, Floats]:
    """Per replicate. A run that failed found nothing."""
    found = (seen["discoveries"] - seen["false"]) * (seen["failed"] == 0)
    return suffered(CLAIMS[claim].loss, seen), share(found, seen["planted"])
