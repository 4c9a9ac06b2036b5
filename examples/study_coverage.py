"""How often Wald's 95% interval for a proportion covers it. This study is plain NumPy."""

import numpy as np

import calibrant


def simulate(rng, p, n):
    return rng.binomial(n, p), p


def wald(successes, n):
    share = successes / n
    half = 1.96 * np.sqrt(share * (1 - share) / n)
    return share - half, share + half


covers = calibrant.Measure("covers", lambda ends, p: ends[0] <= p <= ends[1])
width = calibrant.Measure("width", lambda ends, p: ends[1] - ends[0])
over = {"p": [0.05, 0.5], "n": [40]}
print(found := calibrant.estimate(simulate, wald, [covers, width], over=over, replicates=4000))
