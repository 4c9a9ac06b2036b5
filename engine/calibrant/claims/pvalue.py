"""The promise that a null feature has p at most the level no more often than the level."""

from calibrant.claims.claim import Claim, share
from calibrant.claims.outcome import TAIL
from calibrant.core.gate import TOLERANCE, ErrorRate

PER_TEST = ErrorRate(
    "pvalue", "false positive rate", lambda seen: share(seen["positives"], seen["nulls"])
)
FAR_TAIL = ErrorRate(
    "tail",
    "false positive rate in the far tail",
    lambda seen: share(seen["tail"], seen["nulls"]),
    lambda level: (TAIL * level, TOLERANCE * TAIL * level),
)
CLAIM = Claim(
    PER_TEST, "none", with_signal=(PER_TEST,), without_signal=(PER_TEST,), reports="pvalues"
)
