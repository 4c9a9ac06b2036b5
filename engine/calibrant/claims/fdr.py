"""The promise that, on average, at most a share of the list is false.

Under a complete null that is only the chance of any discovery, which says little about a long
list, so the gates plant effects like the real ones.
"""

import numpy as np

from calibrant.claims.claim import Claim
from calibrant.claims.pvalue import PER_TEST
from calibrant.core.gate import ErrorRate

FDR = ErrorRate(
    "fdr", "false discovery rate", lambda seen: seen["false"] / np.maximum(seen["discoveries"], 1)
)
CLAIM = Claim(FDR, "bh", with_signal=(PER_TEST, FDR), without_signal=())
