"""The promise that a cross-validated AUC is honest: one half, if the labels mean nothing.

Real labels can be told apart by variance alone, so only shuffled ones are unrelated to the data.
"""

from calibrant.claims.claim import Claim
from calibrant.core.gate import ErrorRate
from calibrant.nulls.replace import RELABELLED

AUC = ErrorRate("auc", "AUC on unrelated labels", lambda seen: seen["auc"], lambda _: (0.5, 0.55))
CLAIM = Claim(AUC, "none", (), (AUC,), reports="auc", nulls=(RELABELLED,), reference="classify")
