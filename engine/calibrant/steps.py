"""The steps of the built-in methods, for writing a new one with `jax_method`.

Each function runs the very code that the built-ins do, so a method made of them differs from a
built-in only where it is meant to. Matrices are features by samples. `y`, `design` and `key` are
the arguments that a JAX method is given. A test returns a dict of columns, which the method can
return as it is.

This is `voom`:

    @calibrant.jax_method
    def voom(y, design, key):
        logs, weights = steps.voom_weights(y, design)
        fit = steps.linear_fit(logs, design, weights=weights)
        return steps.moderated_t(fit, tested=steps.varies(y, design))
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from calibrant.errors import InputError
from calibrant.evidence import multiplicity
from calibrant.evidence.arrays import require
from calibrant.methods import limma, normalise, questions
from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.columns import Columns, columns_of, result_of
from calibrant.methods.model import model_of
from calibrant.methods.moderation import Prior, fit_prior
from calibrant.methods.wald import wald
from calibrant.numerics import linear
from calibrant.numerics.tails import NORMAL, log_p_of_f, log_p_of_t
from calibrant.runners.resolve import built_in_named
from calibrant.study import Design, load

__all__ = [
    "LinearFit",
    "Prior",
    "adjust",
    "beyond",
    "built_in",
    "by_contrast",
    "example",
    "f_test",
    "library_sizes",
    "linear_fit",
    "log_pvalue",
    "log_pvalue_of_f",
    "log_scale",
    "moderated_t",
    "size_factors",
    "t_test",
    "variance_prior",
    "varies",
    "voom_weights",
]


def _by_sample(values: ArrayLike, design: Model | None = None) -> jax.Array:
    """In the built-ins' layout: samples by features."""
    matrix = jnp.asarray(values, jnp.float32)
    if matrix.ndim != 2 or (design is not None and matrix.shape[1] != len(design.x)):
        samples = "samples" if design is None else f"{len(design.x)} samples"
        raise InputError(f"The matrix must be features by {samples}, not of shape {matrix.shape}.")
    return matrix.T


def _require_counts(name: str, design: Model) -> None:
    if not design.counts:
        raise InputError(f"'{name}' needs raw counts, and this matrix holds other values.")


def example() -> tuple[jax.Array, Model]:
    """A `y` and a `design` on which to try a method or a step by hand.

    They are simulated counts of 400 features in six against six samples. The first 20 features are
    four times as high in the second group.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> y.shape, design.sizes
    ((400, 12), (6, 6))
    """
    rng, treated = np.random.default_rng(0), np.arange(12) >= 6
    means = rng.lognormal(5, 1, (400, 1)) * np.where(np.outer(np.arange(400) < 20, treated), 4, 1)
    counts = pd.DataFrame(rng.poisson(rng.gamma(20, means / 20))).add_prefix("s")
    sheet = pd.DataFrame({"group": np.where(treated, "treated", "control")}, counts.columns)
    study = load(counts, sheet, Design("group"))
    return jnp.asarray(study.y.T, jnp.float32), model_of(study, 0.05)


def library_sizes(y: ArrayLike) -> jax.Array:
    """Each sample's total count times its TMM factor, as `voom`, `edger` and `limma` take it.

    Args:
        y: Counts, features by samples.

    >>> from calibrant import steps
    >>> steps.library_sizes(steps.example()[0]).shape
    (12,)
    """
    return normalise.library_sizes(_by_sample(y))[:, 0]


def size_factors(y: ArrayLike) -> jax.Array:
    """Each sample's median ratio to the geometric mean sample, as `deseq2` takes it.

    Args:
        y: Counts, features by samples.

    >>> from calibrant import steps
    >>> print(steps.size_factors([[10, 40], [5, 20], [1, 4]]).round(2))
    [0.5 2. ]
    """
    return normalise.size_factors(_by_sample(y))[:, 0]


def log_scale(y: ArrayLike, design: Model) -> jax.Array:
    """The values that `limma` and `ols` fit, with NaN for each missing one.

    Counts become log2 counts per million after TMM, and intensities log2. Others stay as they are.

    Args:
        y: The values as given, features by samples.
        design: The method's design, which says what kind they are.

    >>> from calibrant import steps
    >>> steps.log_scale(*steps.example()).shape
    (400, 12)
    """
    return normalise.log_scale(design.measured(_by_sample(y, design)), design).T


def varies(y: ArrayLike, design: Model) -> jax.Array:
    """Which features are not constant in this replicate. The built-ins test only those.

    Args:
        y: The values as given, features by samples.
        design: The method's design, which says what counts as missing.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> print(steps.varies(y.at[0].set(0), design)[:3])
    [False  True  True]
    """
    return limma.varies(design.measured(_by_sample(y, design)), design.gaps)


def voom_weights(y: ArrayLike, design: Model) -> tuple[jax.Array, jax.Array]:
    """Log2 counts per million, and the weight that their mean-variance trend gives each.

    Args:
        y: Counts, features by samples.
        design: The method's design, to which the trend's variances are fitted.

    >>> from calibrant import steps
    >>> logs, weights = steps.voom_weights(*steps.example())
    >>> weights.shape
    (400, 12)
    """
    _require_counts("voom_weights", design)
    logs, weights = limma.precision_weights(_by_sample(y, design), design)
    return logs.T, weights.T


class LinearFit(NamedTuple):
    """One linear model per feature."""

    coefficients: jax.Array
    """Tested columns by features. Of a joint test, each level's effect against the reference."""
    covariance: jax.Array
    """Theirs per unit of residual variance: columns by columns by features."""
    variance: jax.Array
    """The residual variance."""
    residuals: jax.Array
    """Features by samples."""
    df: jax.Array | int
    """The residual degrees of freedom: one number, or each feature's if values are missing."""

    @property
    def estimate(self) -> jax.Array:
        """The effect of the tested variable. Of several levels, the largest between any two."""
        return questions.widest_difference(self.coefficients)

    @property
    def unscaled(self) -> jax.Array:
        """The estimate's variance per unit of residual variance."""
        if len(self.coefficients) > 1:
            raise InputError("A fit of several levels has no one standard error. Use steps.f_test.")
        return self.covariance[0, 0]

    @property
    def standard_error(self) -> jax.Array:
        """The estimate's, without moderation."""
        return jnp.sqrt(self.variance * self.unscaled)


def _plain(fit: LinearFit) -> linear.Fit:
    return linear.Fit(fit.coefficients, fit.covariance, fit.variance, fit.residuals.T)


def _adjusting_for(covariates: ArrayLike, design: Model) -> Model:
    columns, basis = jnp.asarray(covariates, jnp.float32), design.basis
    if columns.ndim not in (1, 2) or len(columns) != len(basis):
        raise InputError(
            f"The covariates must be {len(basis)} samples by columns, not of shape {columns.shape}."
        )
    for column in columns.reshape(len(basis), -1).T:
        basis, _ = linear.extend(basis, column)
    wider = replace(design, basis=basis)
    if wider.residual_df < 1:
        raise InputError("The covariates leave no degrees of freedom for the error. Give fewer.")
    return wider


def linear_fit(
    values: ArrayLike,
    design: Model,
    *,
    weights: ArrayLike | None = None,
    covariates: ArrayLike | None = None,
) -> LinearFit:
    """Regress each feature on the tested variable and the design's adjustments.

    If the study has missing values, each feature is fitted on those that were seen.

    Args:
        values: Features by samples, as from `log_scale`.
        design: The method's design.
        weights: Positive inverse variances, for each sample or for each value.
        covariates: Further columns to adjust for, such as estimated factors: samples by columns.
            None may be determined by the design and the others.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> fit = steps.linear_fit(steps.log_scale(y, design), design)
    >>> print(fit.estimate[:20].mean().round(), fit.df)
    2.0 10
    """
    if design.contrasts:
        raise InputError("The design has several contrasts. Fit each inside steps.by_contrast.")
    matrix = _by_sample(values, design)
    design = design if covariates is None else _adjusting_for(covariates, design)
    if weights is None:
        fit, df = limma.linear_fit(matrix, design)
        return LinearFit(*fit[:3], fit.residuals.T, df)
    if design.gaps:
        raise InputError("A weighted fit needs a complete matrix, and this one has missing values.")
    weights = jnp.asarray(weights, jnp.float32)
    if weights.shape not in (matrix.T.shape, design.x.shape):
        raise InputError(
            f"The weights must be of shape {matrix.T.shape} or {design.x.shape}, "
            f"not {weights.shape}."
        )
    each = jnp.broadcast_to(weights, matrix.T.shape).T
    fit = limma.weighted_fit(matrix, design, each)
    return LinearFit(*fit[:3], fit.residuals.T, design.residual_df)


def variance_prior(
    variance: ArrayLike, df: jax.Array | float, *, trend: ArrayLike | None = None
) -> Prior:
    """The empirical Bayes prior of the features' variances (Smyth 2004).

    The result has `variance` and `df`, and `shrink(variance, df)` gives the posterior variances.

    Args:
        variance: Each feature's residual variance. NaN takes no part.
        df: Their degrees of freedom.
        trend: A value per feature, such as its mean, that the prior variance follows smoothly.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> fit = steps.linear_fit(steps.log_scale(y, design), design)
    >>> steps.variance_prior(fit.variance, fit.df).shrink(fit.variance, fit.df).shape
    (400,)
    """
    return fit_prior(jnp.asarray(variance), df, None if trend is None else jnp.asarray(trend))


def moderated_t(fit: LinearFit, *, tested: ArrayLike, trend: ArrayLike | None = None) -> Columns:
    """The moderated t-test of `limma` and `voom`, with the columns of `t_test`.

    On a fit of several levels it is the moderated F-test, with the columns of `f_test`.

    Args:
        fit: From `linear_fit`.
        tested: Which features to test, as from `varies`. The others inform no prior.
        trend: As in `variance_prior`. `limma-trend` gives the mean of the logs.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> fit = steps.linear_fit(steps.log_scale(y, design), design)
    >>> table = steps.moderated_t(fit, tested=steps.varies(y, design))
    >>> print((table["log_pvalue"][:20] < -5).all())
    True
    """
    along = None if trend is None else jnp.asarray(trend)
    return columns_of(limma.moderated(_plain(fit), fit.df, jnp.asarray(tested, bool), along))


def t_test(estimate: ArrayLike, standard_error: ArrayLike, df: ArrayLike = NORMAL) -> Columns:
    """A two-sided test and an interval: `log_pvalue`, `estimate`, `standard_error` and `df`.

    Args:
        estimate: Each feature's effect.
        standard_error: Its standard error. NaN means not tested.
        df: The degrees of freedom. By default the statistic is normal.

    >>> from calibrant import steps
    >>> print(f'{steps.t_test(2.0, 1.0, df=10)["log_pvalue"]:.2f}')
    -2.61
    """
    return columns_of(wald(jnp.asarray(estimate), jnp.asarray(standard_error), jnp.asarray(df)))


def f_test(fit: LinearFit) -> Columns:
    """The F-test of any difference among the levels: `log_pvalue` and `estimate`.

    Args:
        fit: From `linear_fit`. A NaN variance means not tested.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> fit = steps.linear_fit(steps.log_scale(y, design), design)
    >>> sorted(steps.f_test(fit))
    ['estimate', 'log_pvalue']
    """
    return columns_of(questions.f_test(_plain(fit), fit.df))


def beyond(table: Columns, threshold: float) -> Columns:
    """Turn a t-test into one of an effect larger than a threshold (McCarthy and Smyth 2009).

    Args:
        table: With the columns of `t_test`.
        threshold: The largest effect that is null: `design.threshold`. Zero changes nothing.

    >>> from calibrant import steps
    >>> table = steps.beyond(steps.t_test([3.0], [1.0], df=[10]), threshold=1)
    >>> print(f'{table["log_pvalue"][0]:.2f}')
    -3.27
    """
    if not threshold:
        return table
    if set(table) != {"log_pvalue", "estimate", "standard_error", "df"}:
        raise InputError(f"'beyond' needs the columns of t_test alone, not {sorted(table)}.")
    return columns_of(questions.beyond(result_of(table, len(table["estimate"])), threshold))


def by_contrast(test: Callable[[Model], Any], design: Model) -> Any:
    """Run a test on each of the design's contrasts, and join its results end to end.

    Adjust the p-values afterwards, or leave that to Calibrant: the contrasts are one family.

    Args:
        test: From the design of one contrast, in which the other levels are covariates, to
            p-values or a dict of columns.
        design: The method's design. If it has one contrast only, this is `test(design)`.

    >>> from calibrant import steps
    >>> y, design = steps.example()
    >>> logs = steps.log_scale(y, design)
    >>> test = lambda one: steps.moderated_t(steps.linear_fit(logs, one), tested=y.any(axis=1))
    >>> steps.by_contrast(test, design)["estimate"].shape
    (400,)
    """
    return questions.all_contrasts(test, design) if design.contrasts else test(design)


def log_pvalue(statistic: ArrayLike, df: ArrayLike = NORMAL) -> jax.Array:
    """The natural log of a two-sided p-value, which stays finite where float32 would give zero.

    Args:
        statistic: A t or z statistic. For a chi-square on one degree of freedom, give its root.
        df: The degrees of freedom, 1 or more. By default the statistic is normal.

    >>> from calibrant import steps
    >>> print(f"{steps.log_pvalue(40.0):.0f}")
    -804
    """
    return log_p_of_t(jnp.asarray(statistic, jnp.float32), jnp.asarray(df, jnp.float32))


def log_pvalue_of_f(statistic: ArrayLike, tested_df: int, df: ArrayLike = NORMAL) -> jax.Array:
    """The natural log of the upper tail of F.

    Args:
        statistic: An F statistic. For a chi-square, give it divided by `tested_df`.
        tested_df: The numerator's degrees of freedom, such as `design.tested_df`.
        df: The denominator's, 1 or more. By default they are infinite, as for a chi-square.

    >>> from calibrant import steps
    >>> print(f"{steps.log_pvalue_of_f(3.0, 2):.1f}")
    -3.0
    """
    return log_p_of_f(jnp.asarray(statistic, jnp.float32), tested_df, jnp.asarray(df, jnp.float32))


def adjust(
    pvalue: ArrayLike,
    correction: multiplicity.Correction = "bh",
    *,
    weights: ArrayLike | None = None,
) -> jax.Array:
    """Adjusted p-values, for the column `padj`.

    Args:
        pvalue: One per feature. NaN is outside the family.
        correction: "bh", "holm", "bonferroni" or "none".
        weights: For "bh" and "bonferroni", each feature's share of the level, zero or more. They
            are scaled to a mean of one over the family, and NaN counts as one. The correction
            holds if they are independent of the null features' p-values.

    >>> from calibrant import steps
    >>> print(steps.adjust([0.03, 0.03], "bonferroni", weights=[3, 1]).round(2))
    [0.04 0.12]
    """
    p = jnp.asarray(pvalue, float)
    if weights is not None:
        if correction not in ("bh", "bonferroni"):
            raise InputError(f"Weights apply to 'bh' and 'bonferroni', not to '{correction}'.")
        share = jnp.asarray(weights, float)
        if share.shape != p.shape:
            raise InputError(f"The weights must be of shape {p.shape}, not {share.shape}.")
        require(share, lambda each: ~(each < 0), "Every weight must be zero or more")
        mean = jnp.nanmean(jnp.where(jnp.isnan(p), jnp.nan, jnp.abs(share)))
        scaled = jnp.where(jnp.isnan(share), p, p * mean / share)
        p = jnp.where(jnp.isnan(p), p, jnp.where(share == 0, 1, jnp.minimum(scaled, 1)))
    return jnp.asarray(multiplicity.adjust(p, correction))


def built_in(name: str, y: ArrayLike, design: Model, key: jax.Array) -> Any:
    """Run a built-in method. It returns its dict of columns, or a classifier's AUC.

    Args:
        name: As `calibrant methods` lists it, with any parameters: "classify(features=5)".
        y: The values as given, features by samples. It may be some of the features.
        design: The method's design.
        key: A random key.

    >>> import jax
    >>> from calibrant import steps
    >>> sorted(steps.built_in("limma", *steps.example(), jax.random.key(0)))
    ['df', 'estimate', 'log_pvalue', 'standard_error']
    """
    method = built_in_named(name)
    if type(method) is not DeviceMethod:
        raise InputError(f"'{name}' prepares from the whole study, so it cannot be a step.")
    if method.needs_counts:
        _require_counts(name, design)
    if design.gaps and not method.takes_gaps:
        raise InputError(f"'{name}' needs a complete matrix, and this one has missing values.")
    if (method.needs_groups or not method.takes_formula) and design.sizes is None:
        raise InputError(f"'{name}' compares two groups, and the tested variable is a number.")
    asked = {"joint": design.joint, "contrast": design.contrasts, "threshold": design.threshold}
    if why := method.misfit_to([question for question, given in asked.items() if given]):
        raise InputError(f"'{name}' {why}.")
    result = method.bound(design)(_by_sample(y, design), design, key)
    return columns_of(result) if result.auc is None else result.auc
