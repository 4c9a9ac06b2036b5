"""The size of Welch's and the pooled t-test, when the smaller group is the noisier."""

import jax
from jax.scipy.special import betainc

import calibrant


def simulate(key, n=10, ratio=1.0):
    z = jax.random.normal(key, (3 * n,))
    return (ratio * z[:n], z[n:]), 0.0


def t_test(data, pooled):
    (a, b), (m, n) = data, map(len, data)
    u, v = a.var(ddof=1) / m, b.var(ddof=1) / n
    df = m + n - 2 if pooled else (u + v) ** 2 / (u**2 / (m - 1) + v**2 / (n - 1))
    variance = (m * a.var() + n * b.var()) / df * (1 / m + 1 / n) if pooled else u + v
    return betainc(df / 2, 0.5, 1 / (1 + (a.mean() - b.mean()) ** 2 / variance / df))


methods = {"welch": lambda data: t_test(data, False), "pooled": lambda data: t_test(data, True)}
rejects = calibrant.Loss("rejects", lambda p, truth: p <= 0.05, nominal=0.05)
print(found := calibrant.estimate(simulate, methods, [rejects], over={"ratio": [1.0, 2.0, 4.0]}))
