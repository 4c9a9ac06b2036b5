"""The promise that confidence intervals miss the truth no more often than the level.

Changed and unchanged features are gated apart: an estimate that is shrunk towards zero covers the
many unchanged ones well, and would hide its misses among them.
"""

from calibrant.claims.claim import Claim, share
from calibrant.core.gate import ErrorRate

COVERAGE = ErrorRate(
    "coverage",
    "share of intervals that miss an effect",
    lambda seen: share(seen["outside"][:, 1], seen["intervals"][:, 1]),
)
COVERAGE_OF_ZERO = ErrorRate(
    "coverage-null",
    "share of intervals that miss zero",
    lambda seen: share(seen["outside"][:, 0], seen["intervals"][:, 0]),
)
CLAIM = Claim(COVERAGE, "none", (COVERAGE_OF_ZERO, COVERAGE), (), reports="intervals")
