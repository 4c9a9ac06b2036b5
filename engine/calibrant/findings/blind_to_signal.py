"""The method does not recover strong effects that were planted in its input.

This is the positive control. A stored table, random p-values or a test of the wrong column can all
have a low error rate, and so can a test that is too coarse for the study (ranks at 3 v 3). At least
half of the strong effects that the method tests must be significant and stand out from the nulls.

Fix: compute the result from the matrix and the tested column that the method is handed.
"""

from calibrant.findings.finding import Fault, Finding

FAULT = Fault("blind-to-signal", "REVISE")


def explain(method: str, test: str, missed: float) -> Finding:
    if not test:
        return FAULT(
            f"{method} recovered only {1 - missed:.0%} of the strong differences between two "
            "planted clusters, so its results do not follow the data.",
            "Find the groups in the matrix that the method is handed. To compare groups that the "
            "sheet names, give --test.",
        )
    return FAULT(
        f"{method} recovered only {1 - missed:.0%} of the strong effects planted along '{test}', "
        "so its results do not follow the data.",
        f"Compute the result from the matrix that the method is handed, read the groups from the "
        f"sheet's column '{test}', and use a test that can reach the level with this many samples.",
    )
