"""A null of your own: the real matrix, with the labels shuffled so that nothing differs."""

import calibrant
from calibrant.simulate.bulk import bulk


def shuffled(rng, data, samples):
    samples["condition"] = rng.permutation(samples["condition"])
    return data, samples, 0  # the truth: an effect for each feature, or 0 for all


if __name__ == "__main__":
    counts, sheet, _ = bulk((6, 6), 400, effect=1.5)
    print(calibrant.check(counts, sheet, test="condition", method="voom", null=shuffled))
