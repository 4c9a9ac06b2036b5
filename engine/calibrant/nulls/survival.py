"""The nulls of a time to an event: those of a tested number, which is the log-rank score."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, softmax

from calibrant.nulls import signal
from calibrant.nulls.censoring import censoring_of
from calibrant.nulls.family import Family
from calibrant.nulls.replace import RELABELLED, Replacement
from calibrant.numerics.types import Floats
from calibrant.study import Study

HAZARD_WORDS = "An effect's size is the log2 hazard ratio for one standard deviation of a feature."


def slope_for(effect: float, study: Study) -> float:
    """The slope on the log-rank score, in residual standard deviations, for a log2 hazard ratio.

    It gives a feature the correlation with the score that a normal one has under proportional
    hazards, with this ratio for each standard deviation and with the study's own events.
    """
    log_risk = effect * np.log(2) * (values := ndtri((np.arange(200) + 0.5) / 200))
    logs = np.linspace(-25, 25, 501)  # of the baseline's cumulative hazard
    exposure = np.exp(logs[:, None] + log_risk)
    marginal = -np.log(np.maximum(np.exp(-exposure).mean(axis=1), 1e-300))
    score, events = study.x.astype(np.float64), study.events[:, None]
    own = np.interp(study.events - score, marginal, logs)[:, None]
    expected = softmax(events * log_risk - np.exp(own + log_risk), axis=1) @ values
    correlation = np.mean(expected * (score - score.mean())) / score.std()
    return float(correlation / np.sqrt(1 - correlation**2) / score.std())


class Survival(Replacement):
    """A planted effect has a sign, but is no one hazard ratio. So no interval can be judged."""

    claims = Family.claims

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.source = self.source._replace(censoring=censoring_of(self.units, study.outcomes))

    def of_size(self, effect: float) -> Floats:
        noise = self.error * self.units.x.std() * np.sqrt(len(self.units))
        return np.asarray(slope_for(effect, self.study) * noise)

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        lines = ["A feature's effect is its slope on the log-rank score of each time and event."]
        lines += [HAZARD_WORDS] * bool(signal.size_of(planting))
        if RELABELLED in names and not self.study.events.all():
            lines.append("Relabelling moved only the lifetimes: each unit kept its follow-up.")
        return super().describe(names, planting) + lines
