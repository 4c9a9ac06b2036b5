"""Draws whose hypotheses are sets of features.

A test of a set promises one of two things (Goeman and Buehlmann 2007), and each has its own truth.

- Self-contained: a set is null if none of its features changes. Effects are planted in whole sets
  and nowhere else, in the directions of the real ones.
- Competitive: a set is null if its features change as a random choice of features does. So effects
  are also scattered over all features, whatever their sets. As many features rise as fall, and a
  null set does not differ from the rest by the sets that were planted.

No one truth serves both. Sets that are null in both senses would never show that a competitive test
takes scattered effects for enrichment. And a set that shares a feature with a planted one cannot be
left unscored: finding it loosens the correction for the others, so a sound method's list would seem
too false. Such a set has changed, and counts as a true discovery.

The errors are those of `Replacement`, which keeps the real correlation between features.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

import jax
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.protocol import Draws
from calibrant.methods.reference import competitive
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.replace import Replacement
from calibrant.numerics.types import Floats
from calibrant.study import Study
from calibrant.study.set_scores import changed_sets

ALONE, EVERYWHERE = (cast(signal.Name, name) for name in ("alone", "everywhere"))
"""Strong effects in part of some sets' features; and the same with the others changed alike."""

_MOST_COVERED = 0.2
"""The share of the features in planted sets. The commonest change must stay no change."""
_FEWEST_NULL = 0.25
"""The share of the sets that planting leaves untouched, however they overlap."""
_ENRICHED = 0.25
"""A real set stands out if this many more of its features, as a share, change in one direction."""
_LARGEST = 10
"""Of the effects that are like the real ones, in standard errors."""


class _Plan(NamedTuple):
    covered: float
    """How many features the planted sets hold."""
    share: float
    """The share of those that change."""
    rising: float
    """The share of the planted sets that go up."""
    scattered: float
    """The share of all features that change whatever their sets."""
    sizes: Floats
    """To choose from, in standard errors."""


class Sets(Family):
    follows_sheet = True

    def __init__(self, study: Study) -> None:
        assert study.sets
        self.study, self._sets, self._features = study, study.sets, Replacement(study)
        base, self._competitive = self._features, study.design.competitive
        self.names, self.noise_ratio, self.curved = base.names, base.noise_ratio, base.curved
        self.reference = competitive(base.reference) if self._competitive else base.reference
        strong = jax.device_get(base.planted("strong"))
        measurable = strong.odds[0] > 0
        self._strong, self._error = strong.sizes[0] * measurable, base.error
        if study.kind == "counts":  # many errors of a few reads would outweigh a whole library
            self._error = np.minimum(base.error, np.quantile(base.error[measurable], 0.9))
        self._plans: dict[str, _Plan] = {}
        self._in_no_set = np.setdiff1d(np.arange(len(measurable)), self._sets.members.indices)

    def _directions(
        self, rng: np.random.Generator, covered: float, rising: float, most: float = 0.25
    ) -> Floats:
        """Whole sets, each up or down. None is planted more often than `most`, even a lone one."""
        ways, count = np.zeros(len(self._error)), 0
        order = rng.permutation(len(self._sets.sizes))
        for number in order[: rng.binomial(len(order), most)]:
            members = rng.permutation(self._sets.of(number))
            members = members[ways[members] == 0][: round(_MOST_COVERED * len(ways) + 3) - count]
            ways[members], count = 1 if rng.random() < rising else -1, count + len(members)
            if count >= covered:
                break
        return ways

    def _balance(self, rng: np.random.Generator, ways: Floats) -> None:
        """Features in no set make up the rarer direction, and then the commoner one is thinned."""
        ways[rng.permutation(self._in_no_set)[: int(abs(ways.sum()))]] = -np.sign(ways.sum())
        commoner = np.flatnonzero(ways * ways.sum() > 0)
        ways[rng.permutation(commoner)[: int(abs(ways.sum()))]] = 0

    def _sparing(self, covered: float) -> float:
        """At most this many features, and few enough to leave some sets null."""
        rng, covered = np.random.default_rng(0), min(covered, _MOST_COVERED * len(self._error))
        while covered > self._sets.sizes.min():
            ways = np.abs([self._directions(rng, covered, 1) for _ in range(8)])
            if np.mean(self._sets.means(ways) == 0) >= _FEWEST_NULL:
                break
            covered /= 2
        return covered

    @cached_property
    def _matched(self) -> _Plan:
        """From each feature's real effect, and the sets in which those gather."""
        real, sets = jax.device_get(self._features.planted("matched")), self._sets
        odds = np.asarray(real.odds, np.float64) + 1e-12
        change, net = odds.sum(axis=0), odds[1] - odds[0]
        found = changed_sets(self.study)  # correlated noise alone makes some sets look changed
        if self._competitive:
            found &= np.abs(sets.means(net) - net.mean()) > _ENRICHED
        inside = found @ sets.members > 0
        share = max(float(change[inside].mean()), _ENRICHED) if inside.any() else 0
        sizes = np.clip(real.sizes / self._features.error, 2, _LARGEST).ravel()
        sizes = np.random.default_rng(0).choice(sizes, 1000, p=odds.ravel() / odds.sum())
        if not self._competitive:
            rising = odds[1].sum() / odds.sum()
            return _Plan(self._sparing(inside.sum()), share, rising, 0, sizes)
        scattered = float(np.mean(change if inside.all() else change[~inside]))
        return _Plan(self._sparing(inside.sum()), share, 0.5, scattered, sizes)

    @cached_property
    def _standard(self) -> _Plan:
        covered = self._sparing(0.1 * len(self._error))
        return _Plan(covered, 0.5, 0.5, self._matched.scattered, np.array([5.0]))

    def _plan(self, planting: str) -> _Plan:
        if planting not in self._plans:
            self._plans[planting] = self._make_plan(planting)
        return self._plans[planting]

    def _make_plan(self, planting: str) -> _Plan:
        if planting == "none":
            return self._matched._replace(covered=0)
        if size := signal.size_of(planting):
            covered = self._sparing(size[1] * len(self._error))
            return self._standard._replace(covered=covered, sizes=self._matched.sizes)
        return self._standard if planting == "standard" else self._matched

    def _plant(self, planting: str, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """One replicate's effects, and the directions of those that belong to planted sets."""
        count = len(self._error)
        if planting == "strong":
            ways = self._directions(rng, 0.05 * count, 0.5, most=1) * (self._strong > 0)
            return ways * self._strong, ways
        if planting in (ALONE, EVERYWHERE):
            inside = np.abs(self._directions(rng, _MOST_COVERED * count, 1, most=1))
            shares = np.zeros(count), np.ones(count), rng.uniform(-1, 1, count)
            effects = np.choose(rng.choice(3, count, p=[0.35, 0.25, 0.4]), shares)
            effects *= np.where(self._strong, self._strong, 6 * self._error)
            return effects * (inside if planting == ALONE else 1), inside
        plan, ways = self._plan(planting), np.zeros(count)
        if plan.covered:
            ways = self._directions(rng, plan.covered, plan.rising)
            ways *= rng.random(count) < plan.share
        one_size = signal.size_of(planting)
        ways *= self._features.measured if one_size else 1
        if self._competitive:
            self._balance(rng, ways)
        scattered = rng.choice([-1, 1], count) * (rng.random(count) < plan.scattered)
        moves = rng.choice(plan.sizes, count) * self._error
        own = self._features.of_size(one_size[0]) if one_size else moves
        return np.where(ways, ways * own, scattered * moves), ways

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        """A set's truth is its features' mean effect, without the scattered ones."""
        seed = np.asarray(jax.random.key_data(key)).tolist()
        each = (self._plant(planting, np.random.default_rng([*seed, at])) for at in indices)
        effects, ways = np.stack(list(each), axis=1)
        chosen = signal.Chosen(effects.astype(np.float32), indices)
        draws, of_features = self._features.draw_with(null, chosen, key, indices)
        truth = self._sets.means(np.asarray(of_features) * (ways != 0))
        if planting in (
            "strong",
            ALONE,
        ):  # a set that only overlaps a planted one need not be found
            moved = np.abs(self._sets.means(ways))
            truth[(truth != 0) & (moved < 0.75 * moved.max(axis=1, keepdims=True))] = np.nan
        return draws, jax.device_put(truth.astype(np.float32))

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        plan, lines = self._plan(planting), self._features.describe(names, "none")
        lines.append("Every draw keeps the real correlation between features.")
        if plan.covered:
            like = "like the real ones" if planting == "matched" else "of 5 standard errors"
            like = "of one size" if signal.size_of(planting) else like
            lines.append(
                f"Effects {like} were planted in whole sets: in {plan.share:.0%} of up to about "
                f"{plan.covered:,.0f} features. A set with none of them is null."
            )
        elif planting == "matched":
            lines.append("No set stands out in the real data, so none was planted.")
        if self._competitive:
            lines.append(
                f"In every draw {plan.scattered:.1%} of all features also changed, at random and "
                "whatever their sets, as in the real data. That makes no set a true discovery."
            )
        return lines
