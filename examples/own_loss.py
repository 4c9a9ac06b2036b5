"""An FDR of 5% is an average. How often is this one list over 10% false?"""

import calibrant
from calibrant.simulate.bulk import bulk


def over_a_tenth_false(result, truth):
    listed = result["called"]
    return (listed & (truth == 0)).sum() > 0.1 * listed.sum()


loss = calibrant.Loss("over 10% false", over_a_tenth_false, nominal=0.05)

if __name__ == "__main__":
    counts, sheet, _ = bulk((6, 6), 400, effect=1.5)
    print(calibrant.check(counts, sheet, test="condition", method="voom", loss=loss))
