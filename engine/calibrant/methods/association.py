"""Association of a quantitative trait with each variant: regression, and a linear mixed model.

Draws change the trait and never the genotypes, so the kinship is diagonalised once. In its
eigenvectors the samples are independent, and a batch of scans is a few matrix products.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.device import resident
from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.protocol import Batch, Draws, Result, Runner
from calibrant.methods.wald import wald
from calibrant.study import Study

HERITABILITIES = np.linspace(0, 0.99, 199, dtype=np.float32)
"""The values among which the restricted likelihood is maximised."""

_MOST_CHROMOSOMES = 64


class Spectrum(NamedTuple):
    """A kinship, diagonalised outside the covariates."""

    rotation: jax.Array
    """Samples by eigenvectors."""
    weights: jax.Array
    """One over the variance along each eigenvector, for each of `HERITABILITIES`."""
    log_determinant: jax.Array
    """Of the covariance, for each of them."""

    def log_likelihood(self, rotated: jax.Array) -> jax.Array:
        """The restricted one, for each of `HERITABILITIES`, with the scale profiled out."""
        squares = rotated**2 / jnp.sum(rotated**2, axis=-1, keepdims=True)
        misfit = rotated.shape[-1] * jnp.log(jnp.inner(squares, self.weights))
        return -(misfit + self.log_determinant) / 2


class Panel(NamedTuple):
    """Genotypes without their covariates, in blocks that each have one kinship."""

    basis: jax.Array
    """Orthonormal columns that span the covariates."""
    spectra: tuple[Spectrum | None, ...]
    """None where the samples are taken to be independent."""
    genotypes: tuple[jax.Array, ...]
    """Per block, its variants in its eigenvectors. NaN if the covariates determine one."""
    squares: tuple[jax.Array, ...]
    place: jax.Array
    """Where each variant is once the blocks are joined."""


def chromosomes(study: Study) -> NDArray[np.intp] | None:
    """Each varying variant's chromosome as a number from 0, or -1 if it is unplaced.

    None if the map does not split the genome into unlinked parts: there is none, or it has one
    chromosome, or so many that they are scaffolds.
    """
    if study.source.variants is None:
        return None
    names = study.source.variants["chromosome"][study.varying].astype(str)
    codes, placed = pd.factorize(names.mask(names == "0"))
    return np.asarray(codes) if 2 <= len(placed) <= _MOST_CHROMOSOMES else None


def standardised(study: Study) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Genotypes with mean 0 and variance 1, and their standard deviations."""
    centred = study.y - study.y.mean(axis=0)
    deviation = np.sqrt(np.mean(centred**2, axis=0))
    return centred / deviation, deviation


@jax.jit
def _diagonalise(kinship: jax.Array, basis: jax.Array) -> Spectrum:
    """The covariates are given eigenvalues of -1, which sorts them first, and dropped."""
    kinship -= basis @ (basis.T @ kinship)
    kinship -= (kinship @ basis + basis) @ basis.T
    values, vectors = jnp.linalg.eigh(kinship)
    variances = 1 + jnp.outer(HERITABILITIES, jnp.maximum(values[basis.shape[1] :], 0) - 1)
    return Spectrum(vectors[:, basis.shape[1] :], 1 / variances, jnp.log(variances).sum(axis=1))


def _adjusted(study: Study, basis: jax.Array) -> NDArray[np.float32]:
    centred, known = study.y - study.y.mean(axis=0), np.asarray(basis)
    rest = centred - known @ (known.T @ centred)
    testable = np.sum(rest**2, axis=0) > 1e-6 * np.sum(centred**2, axis=0)
    return np.where(testable, rest, np.float32(np.nan))


def _related(study: Study, basis: jax.Array, codes: NDArray[np.intp] | None) -> Panel:
    """A block's kinship comes from the variants outside it or, without `codes`, from all."""
    scores, adjusted = standardised(study)[0], _adjusted(study, basis)
    every = np.arange(scores.shape[1])
    blocks = [every] if codes is None else [every[codes == code] for code in np.unique(codes)]
    # Blocks are padded to one of two widths, since a GPU takes seconds to tune each new shape.
    step = -(-max(map(len, blocks)) // 2)
    blocks = [np.pad(block, (0, -len(block) % step), constant_values=-1) for block in blocks]
    spectra, genotypes = [], []
    with jax.default_matmul_precision("highest"):
        whole = jnp.inner(scores, scores)
        for block in blocks:
            kinship = whole / len(every)
            if codes is not None:
                own = scores[:, block] * (block >= 0)
                kinship = (whole - jnp.inner(own, own)) / int(len(every) - np.sum(block >= 0))
            spectra.append(_diagonalise(kinship, basis))
            genotypes.append(spectra[-1].rotation.T @ adjusted[:, block])
    squares = tuple(each**2 for each in genotypes)
    place = jnp.asarray(np.argsort(np.concatenate(blocks))[-len(every) :])
    return Panel(basis, tuple(spectra), tuple(genotypes), squares, place)


_PANELS: WeakKeyDictionary[Study, dict[object, Panel]] = WeakKeyDictionary()


def related(study: Study, basis: jax.Array, loco: bool) -> Panel:
    """The mixed model's panel. A method, the reference and the null share it."""
    codes, made = chromosomes(study) if loco else None, _PANELS.setdefault(study, {})
    terms = codes is None, basis.device, np.asarray(basis).tobytes()
    if terms not in made:
        made[terms] = _related(study, basis, codes)
    return made[terms]


def _sums(
    traits: jax.Array, spectrum: Spectrum | None, genotypes: jax.Array, squares: jax.Array
) -> jax.Array:
    """The weighted sums of trait by variant, variant squared and trait squared, in one block."""
    weights = jnp.ones_like(traits)
    if spectrum is not None:
        traits = traits @ spectrum.rotation
        weights = spectrum.weights[jnp.argmax(spectrum.log_likelihood(traits), axis=1)]
    whole = jnp.sum(weights * traits**2, axis=1, keepdims=True)
    return jnp.stack(jnp.broadcast_arrays((weights * traits) @ genotypes, weights @ squares, whole))


@jax.jit
def scan(panel: Panel, traits: jax.Array) -> Result:
    """Generalised least squares of each trait on each variant. Effects are per allele.

    The heritability is fitted once per trait and block, without the variant, as in EMMAX.
    """
    df = panel.basis.shape[0] - panel.basis.shape[1] - 1
    with jax.default_matmul_precision("highest"):
        traits -= traits @ panel.basis @ panel.basis.T
        blocks = zip(panel.spectra, panel.genotypes, panel.squares, strict=True)
        sums = jnp.concatenate([_sums(traits, *block) for block in blocks], axis=2)
    cross, precision, whole = sums[:, :, panel.place]
    estimate = cross / precision
    left = jnp.maximum(whole - estimate * cross, 1e-7 * whole)
    return wald(estimate, jnp.sqrt(left / df / precision), df)


@dataclass(frozen=True)
class _Scanner:
    panel: Panel
    workers: None = None

    def __call__(self, draws: Draws, /) -> Batch:
        assert draws.y is None
        return Batch(scan(resident(self.panel), draws.x))


def _regression(study: Study, model: Model, key: None) -> Panel:
    genotypes = jnp.asarray(_adjusted(study, model.basis))
    place = jnp.arange(genotypes.shape[1])
    return Panel(model.basis, (None,), (genotypes,), (genotypes**2,), place)


def _mixed(study: Study, model: Model, key: None, loco: bool = True) -> Panel:
    return related(study, model.basis, loco)


@dataclass(frozen=True)
class Association(DeviceMethod):
    test: Callable[..., Any]
    """Runs once, on the study and with no key, and returns the `Panel` that each batch scans."""
    one_contrast: bool = True

    def _misfit(self, study: Study) -> str | None:
        if study.kind != "genotypes":
            return "needs genotypes: a PLINK .bed, or a table with --kind genotypes"
        return super()._misfit(study)

    def runner(self, study: Study, model: Model) -> Runner:
        return _Scanner(self.test(study, model, None, **self.params))


METHODS = (
    Association(
        "regression",
        "Linear regression of a trait on each variant. Flawed if the samples are related.",
        _regression,
    ),
    Association(
        "lmm",
        """A linear mixed model of a trait, with a kinship that leaves out the tested variant's
        chromosome. lmm(loco=False) takes it from the whole genome.""",
        _mixed,
    ),
)
