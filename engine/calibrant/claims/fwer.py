"""The promise that the list rarely holds any false discovery, with or without real effects."""

import numpy as np

from calibrant.claims.claim import Claim
from calibrant.core.gate import ErrorRate

FWER = ErrorRate("fwer", "chance of any false discovery", lambda seen: np.minimum(seen["false"], 1))
CLAIM = Claim(FWER, "holm", with_signal=(FWER,), without_signal=(FWER,))
