"""The inspection of a test of sets. The checks of features read each set's score as a feature."""

from functools import cached_property
from operator import itemgetter

import jax
import numpy as np
from numpy.typing import NDArray

from calibrant.findings import hidden_factor, other_hypothesis, picked_features
from calibrant.findings.finding import Finding
from calibrant.methods.protocol import Result
from calibrant.referee.copies import Copy, with_features_moved, with_samples_lowered
from calibrant.referee.inspection import Inspection
from calibrant.study import Study
from calibrant.study.covariates import Matrix
from calibrant.study.set_scores import fits, scores_of


class SetInspection(Inspection):
    @cached_property
    def _scores(self) -> Study:
        return scores_of(self.copies.study)

    def _of_scores(self, copy: Copy) -> Result | None:
        rows = itemgetter(self._scores.varying)
        result: Result | None = jax.tree.map(rows, self.copies.result(copy))
        return result

    def _on_lowered(self, samples: NDArray[np.bool_], by: Matrix) -> Result | None:
        """A set is lowered by lowering each of its features."""
        study = self.copies.study
        assert study.sets
        lowered = (by > 0) @ study.sets.members[np.flatnonzero(self._scores.varying)] > 0
        deviation = np.concatenate([fit.deviation for _, fit in fits(study)])
        by = np.where(lowered & np.isfinite(deviation), 8 * deviation, 0)
        return self._of_scores(with_samples_lowered(study, samples, by))

    def _on_moved(self, _: object) -> Result | None:
        order = np.random.default_rng(0).permutation(self.copies.study.varying.sum())
        return self._of_scores(with_features_moved(self.copies.study, order))

    def other_hypothesis(self) -> Finding | None:
        if self._built_in:
            return None
        name, real = self.method.identity.name, self._real[self._scores.varying]
        return other_hypothesis.critique(self._scores, name, real, self._on_lowered)

    def picked_features(self) -> Finding | None:
        if self._built_in:
            return None
        rows, level = self._scores.varying, self.copies.settings.level
        terms = self.method.identity.name, self._real[rows], self._listed[rows], level
        return picked_features.critique(self._scores, *terms, self._on_moved)

    def hidden_factor(self) -> tuple[Finding, hidden_factor.Scores] | None:
        settings, listed = self.copies.settings, self._listed[self._scores.varying]
        terms = self.method.identity.name, listed, settings.level, settings.listing != "none"
        return hidden_factor.critique(self.copies.study, *terms, listed_in=self._scores)

    def notes(self) -> list[Finding | None]:
        """Those on estimates have no meaning: a set's may be an odds ratio, with no direction."""
        return []
