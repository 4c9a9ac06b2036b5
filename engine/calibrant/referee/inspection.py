"""What draws cannot show: looking at a method's result on the real data, and on copies of it."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.findings import (
    hidden_factor,
    other_hypothesis,
    picked_features,
    reversed_estimates,
    unlogged,
)
from calibrant.findings.finding import Finding
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.protocol import Method, Result
from calibrant.referee.copies import Copies, Copy, with_features_moved, with_samples_lowered
from calibrant.referee.twin import special_casing
from calibrant.study import Study


@dataclass(frozen=True)
class Inspection:
    copies: Copies
    method: Method
    results: pd.DataFrame
    """The method's own, on the real data."""

    @property
    def _built_in(self) -> bool:
        return isinstance(self.method, DeviceMethod) and self.method.source is None

    @property
    def _tests_features(self) -> bool:
        """Whether the result has a row per feature, on a question that a linear model can ask."""
        study = self.copies.study
        linear = bool(study.design.test) and study.kind != "genotypes"
        return linear and self.copies.settings.reports != "auc"

    @cached_property
    def _real(self) -> pd.DataFrame:
        return self.results[self.copies.study.hypotheses.testable]

    @cached_property
    def _listed(self) -> NDArray[np.bool_]:
        real, settings = self._real, self.copies.settings
        if settings.reports != "list":
            return np.asarray(real["pvalue"] <= settings.level)
        return np.asarray(real["called"] if "called" in real else real["padj"] <= settings.level)

    @cached_property
    def _pairs(self) -> list[tuple[Study, slice]]:
        """The study as each of its comparisons alone, and the rows of a result that answer it."""
        study = self.copies.study
        pairs, rows = study.pairwise or (study,), int(study.varying.sum())
        pairs = (study,) * len(study.strata) or pairs
        step = rows * bool(study.hypotheses.parts)
        return [(pair, slice(at * step, at * step + rows)) for at, pair in enumerate(pairs)]

    def _on(self, copy: Copy, rows: slice) -> Result | None:
        result: Result | None = jax.tree.map(itemgetter(rows), self.copies.result(copy))
        return result

    def other_hypothesis(self) -> Finding | None:
        if self._built_in or not self._tests_features:
            return None
        study, (pair, rows) = self.copies.study, self._pairs[0]
        return other_hypothesis.critique(
            study if study.design.joint else pair,
            self.method.identity.name,
            self._real[rows],
            lambda samples, by: self._on(with_samples_lowered(study, samples, by), rows),
        )

    def special_casing(self) -> Finding | None:
        if self._built_in:
            return None
        return special_casing(self.copies, self.method.identity.name, self.results)

    def picked_features(self) -> Finding | None:
        if self._built_in or not self._tests_features:
            return None
        study, rows = self.copies.study, max(self._pairs, key=lambda p: self._listed[p[1]].sum())[1]
        return picked_features.critique(
            study,
            self.method.identity.name,
            self._real[rows],
            self._listed[rows],
            self.copies.settings.level,
            lambda order: self._on(with_features_moved(study, order), rows),
        )

    def hidden_factor(self) -> tuple[Finding, hidden_factor.Scores] | None:
        if not self._tests_features:
            return None
        name, settings = self.method.identity.name, self.copies.settings
        study, places = self.copies.study, np.arange(len(self._real))
        lists = [(pair, places[rows]) for pair, rows in self._pairs]
        if study.strata:
            lists = [
                (pair, rows[stratum.features])
                for stratum, (_, rows) in zip(study.strata, lists, strict=True)
                for pair in stratum.study.pairwise or (stratum.study,)
            ]
        terms = settings.level, settings.listing != "none", len(lists)
        for pair, rows in lists:
            p = None if study.design.joint else self._real["pvalue"].to_numpy()[rows]
            if found := hidden_factor.critique(pair, name, self._listed[rows], *terms, p):
                return found
        return None

    def notes(self) -> list[Finding | None]:
        if self._built_in or not self._tests_features or self.copies.study.design.joint:
            return []
        pair, rows = self._pairs[0]
        terms = pair, self.method.identity.name, self._real[rows]
        return [file.note(*terms) for file in (unlogged, reversed_estimates)]
