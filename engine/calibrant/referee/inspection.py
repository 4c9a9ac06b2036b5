"""What draws cannot show: looking at a method's result on the real data, and on copies of it."""

from dataclasses import dataclass
from functools import cached_property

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
from calibrant.methods.protocol import Method
from calibrant.referee.copies import Copies, with_features_moved, with_samples_lowered
from calibrant.referee.twin import special_casing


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

    def other_hypothesis(self) -> Finding | None:
        if self._built_in or not self._tests_features:
            return None
        copies, study = self.copies, self.copies.study
        return other_hypothesis.critique(
            study,
            self.method.identity.name,
            self._real,
            lambda samples, by: copies.result(with_samples_lowered(study, samples, by)),
        )

    def special_casing(self) -> Finding | None:
        if self._built_in:
            return None
        return special_casing(self.copies, self.method.identity.name, self.results)

    def picked_features(self) -> Finding | None:
        if self._built_in or not self._tests_features:
            return None
        copies, study = self.copies, self.copies.study
        return picked_features.critique(
            study,
            self.method.identity.name,
            self._real,
            self._listed,
            copies.settings.level,
            lambda order: copies.result(with_features_moved(study, order)),
        )

    def hidden_factor(self) -> tuple[Finding, hidden_factor.Scores] | None:
        if not self._tests_features:
            return None
        study, settings = self.copies.study, self.copies.settings
        corrected = settings.listing != "none"
        name = self.method.identity.name
        return hidden_factor.critique(study, name, self._listed, settings.level, corrected)

    def notes(self) -> list[Finding | None]:
        if self._built_in or not self._tests_features:
            return []
        terms = self.copies.study, self.method.identity.name, self._real
        return [file.note(*terms) for file in (unlogged, reversed_estimates)]
