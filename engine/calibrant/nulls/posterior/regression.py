"""Weighted least squares for many features at once, each with its own weights."""

import numpy as np

from calibrant.numerics.types import Floats


class Regression:
    """`ridge` holds each coefficient's prior precision, as columns by features."""

    def __init__(self, matrix: Floats, weights: Floats, ridge: Floats | float = 0.0) -> None:
        self.matrix, self.weights, width = matrix, weights, matrix.shape[1]
        self.ridge = np.broadcast_to(ridge, (width, weights.shape[1]))
        self._products = (matrix[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)
        system = (weights.T @ self._products).reshape(-1, width, width)
        diagonal = np.einsum("gii->gi", system)
        diagonal += self.ridge.T + 1e-10 * diagonal
        self._inverse = np.linalg.inv(system)

    def _solve(self, right: Floats) -> Floats:
        return np.asarray(np.einsum("gij,jg->ig", self._inverse, right))

    def coefficients(self, values: Floats) -> Floats:
        return self._solve(self.matrix.T @ (self.weights * values))

    def noise(self, rng: np.random.Generator) -> Floats:
        """A draw of the coefficients' errors, if each weight is one over a variance."""
        of_values = np.sqrt(self.weights) * rng.standard_normal(self.weights.shape)
        of_prior = np.sqrt(self.ridge) * rng.standard_normal(self.ridge.shape)
        return self._solve(self.matrix.T @ of_values + of_prior)

    def given(self, drawn: Floats, places: slice, values: Floats) -> Floats:
        """A draw of the coefficients, conditioned on some of them having these values."""
        short = np.linalg.solve(self.covariance(places), (values - drawn[places]).T[:, :, None])
        return np.asarray(drawn + (self._inverse[:, :, places] @ short)[:, :, 0].T)

    def covariance(self, places: slice) -> Floats:
        """Features by these coefficients by these."""
        return np.asarray(self._inverse[:, places, places])

    @property
    def variances(self) -> Floats:
        """Of the coefficients."""
        return np.asarray(np.einsum("gii->ig", self._inverse))

    @property
    def leverages(self) -> Floats:
        reach = self._products @ self._inverse.reshape(len(self._inverse), -1).T
        return np.minimum(self.weights * reach, 1)
