"""The nulls of a time to an event: those of a tested number, which is the log-rank score."""

from collections.abc import Sequence

from calibrant.nulls import signal
from calibrant.nulls.censoring import censoring_of
from calibrant.nulls.family import Family
from calibrant.nulls.replace import RELABELLED, Replacement
from calibrant.study import Study


class Survival(Replacement):
    """A planted effect has a sign, but is no one hazard ratio. So no interval can be judged."""

    claims = Family.claims

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.source = self.source._replace(censoring=censoring_of(self.units, study.outcomes))

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        lines = ["A feature's effect is its slope on the log-rank score of each time and event."]
        if RELABELLED in names and not self.study.events.all():
            lines.append("Relabelling moved only the lifetimes: each unit kept its follow-up.")
        return super().describe(names, planting) + lines
