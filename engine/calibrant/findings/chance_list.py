"""The list is no longer than the method often reports when nothing changes.

This does not block a certificate: the error rate is an average over studies, and this study may be
one of those in which the whole list is false.

Fix: confirm the features in other data before relying on them.
"""

import numpy as np
from numpy.typing import NDArray

from calibrant.findings.finding import Fault, Finding

FAULT = Fault("chance-list", None)


def note(listed: int, by_chance: NDArray[np.float64], level: float) -> Finding | None:
    """`by_chance` holds the list's length in replicates of the complete null."""
    matches = int(np.sum(by_chance >= listed))
    if listed == 0 or matches <= level * len(by_chance):
        return None
    return FAULT(
        f"The list of {listed:,} cannot be told from chance: with no effect at all, the method "
        f"listed as many in {matches} of {len(by_chance)} replicates.",
        "Confirm these features in other data.",
    )
