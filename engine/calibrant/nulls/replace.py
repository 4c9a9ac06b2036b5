"""The two nulls of a real study: its effects are replaced, with the labels shuffled or kept."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

import jax
import numpy as np
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.methods import built_in
from calibrant.methods.protocol import Draws
from calibrant.methods.reference import adjusting_for
from calibrant.methods.sparse_draws import Redrawn, Shares, SparseDraw, Thinned
from calibrant.nulls import signal
from calibrant.nulls.effects import span_of
from calibrant.nulls.family import Family
from calibrant.nulls.mirror import Mirror, draw_mirrored, mirror_of
from calibrant.nulls.posterior.study import posterior_of
from calibrant.nulls.relabel import Tie, blocks_of, log_labellings
from calibrant.nulls.scales import Drawn, gaps_of, is_closed, output_of, scale_of, symmetric
from calibrant.nulls.subtract import Source, draw_subtracted
from calibrant.numerics.types import Floats
from calibrant.simulate.pooled import Pooled
from calibrant.study import Study
from calibrant.study.pools import pools_of

NULLS = RELABELLED, LABELS_KEPT = "relabelled", "labels-kept"

_SCALE_WORDS = {
    "counts": "in the log rates of the reads",
    "ratios": "on the log scale",
    "odds": "on the logit scale",
    "shifts": "on the matrix's own scale",
}


class Replacement(Family):
    """Both nulls of one study, on one posterior."""

    claims = (*Family.claims, "coverage", "auc")
    follows_sheet = True

    def __init__(self, study: Study, floors: bool = True) -> None:
        """Without `floors`, values that tie at the minimum are taken to be measurements."""
        units, table, counts = pools_of(study), study.sparse, study.kind == "counts"
        self.study, self.units, self.scale = study, units, scale_of(study)
        self._grouped, self._closed = study.design.levels is not None, is_closed(study)
        self.span = span_of(units.x, self._grouped)
        self._gaps = gaps = None if counts else gaps_of(study, floors)
        # A sparse study is fitted and drawn with one row per unit.
        rows = np.arange(len(units)) if table else units.of_sample
        if table:
            y = np.asarray(table.sums(table.counts, units.of_sample))
        else:
            y = study.y if counts else symmetric(study, gaps)
        own_limits = bool(gaps and gaps.by_feature)
        self.posterior = posterior = posterior_of(
            study, units, y, own_limits, counts or self._closed
        )
        features = posterior.features
        if not counts:
            y = features.latent[rows] + (0 if posterior.within is None else posterior.within)
            if self._closed:  # the planted effects will shift the shares anew
                y -= (study.tested @ posterior.shift)[:, None]
        self.effects, self.error = features.effects, features.effects.error
        self.output = output_of(study, gaps, features.detection)
        changed = 1 - features.unchanged  # from the others, nothing is to be subtracted
        removed = self.effects._replace(
            estimate=self.effects.estimate * changed, variances=self.effects.variances * changed
        )
        design = units.x, units.tested, rows, blocks_of(units)
        self.source = Source(*jax.device_put((y, *design, removed)))
        self._signals: dict[signal.Name, signal.Signal] = {}
        # No shuffle of one cell of a table leaves both of its main effects in place.
        self.names = (LABELS_KEPT,) if study.design.interaction else NULLS
        self.reference, self.curved = built_in()["reference"], posterior.layout.curved
        if self.curved:
            self.reference = adjusting_for(
                posterior.layout.matrix[:, : posterior.shared.tested.start]
            )
        self.noise_ratio = tuple(np.exp(np.median(features.log_ratios, axis=1)))

    @cached_property
    def _mirror(self) -> Mirror:
        return mirror_of(self.study, self.units, self.posterior)

    def tie(self, tie: Tie) -> None:
        whole = np.empty(len(self.units), np.intp)
        whole[self.units.of_sample] = tie.of_sample
        # A unit that this stratum lacks never exchanges its label with one that it has.
        x, tested = np.zeros_like(tie.units.x), np.zeros_like(tie.units.tested)
        x[whole], tested[whole], number = self.units.x, self.units.tested, np.uint32(tie.number)
        rows = whole[np.asarray(self.source.of_sample)]
        labels = x, tested, rows, blocks_of(tie.units), self.source.effects, number
        self.source = Source(self.source.y, *jax.device_put(labels))
        together, signs = jax.device_put((tie.together[whole], tie.together))
        self._mirror = self._mirror._replace(
            together=together, signs=signs, stratum=self.source.stratum
        )

    def planted(self, name: signal.Name) -> signal.Signal:
        if name not in self._signals:
            self._signals[name] = jax.device_put(self._make_signal(name))
        return self._signals[name]

    def _measurable(self) -> NDArray[np.bool_]:
        """The features in which a strong effect can show."""
        if self.study.kind == "counts":  # thinning cannot make one out of a few reads
            lost = np.abs(np.atleast_2d(self.effects.estimate)).max(axis=0) * self._grouped
            reads = len(self.units) * np.exp(self.effects.abundance - lost)
            return np.asarray(reads >= min(200, np.quantile(reads, 0.9)))
        gaps = self._gaps.where.mean(axis=0) if self._gaps else np.zeros(len(self.error))
        return np.asarray(gaps <= max(0.1, np.median(gaps)))

    @cached_property
    def measured(self) -> NDArray[np.bool_]:
        """The features that may get an effect of one size, as in a simulation."""
        rows = np.arange(len(self.units)) if self.study.sparse else self.units.of_sample
        return Pooled(np.asarray(self.source.y), rows, self.study.kind == "counts").measured

    def of_size(self, effect: float) -> Floats | float:
        """From the scale that methods report to that of a `Signal`."""
        return effect * (1 if self.scale == "shifts" else float(np.log(2))) / self.span

    def _make_signal(self, name: signal.Name) -> signal.Signal:
        if size := signal.size_of(name):
            return signal.either_way(size[1] * self.measured, self.of_size(size[0]))
        if name == "matched":
            return self.posterior.features.matched
        if name == "strong":  # fourfold passes a cut-off on the size of the change
            least = np.log(4) if self.study.kind == "counts" else 2
            return signal.strong(self._measurable(), np.maximum(12 * self.error, least / self.span))
        return signal.standard(self.error) if name == "standard" else signal.none(len(self.error))

    @cached_property
    def _shares(self) -> Shares:
        assert self.study.sparse
        return Shares(self.study.sparse, self.units.of_sample)

    def _thinned(self, log_kept: jax.Array, key: jax.Array) -> Thinned:
        assert self.study.sparse
        return Thinned(self.study.sparse, self.units.of_sample, self.source.y, log_kept, key)

    def _redrawn(self, rates: jax.Array, key: jax.Array) -> Redrawn:
        assert self.study.sparse
        return Redrawn(self.study.sparse, self._shares, rates, key)

    def _delivered(
        self, drawn: Drawn, of_cells: Callable[[jax.Array, jax.Array], SparseDraw]
    ) -> tuple[Draws, jax.Array]:
        """For a sparse study, `of_cells` makes the draw from its row per unit, and a key."""
        draws, truth, possible = drawn
        if not np.asarray(possible).all():
            raise InputError(
                f"The referee drew values that {self.study.kind} data cannot have, which is no "
                "fault of the method. If the matrix holds another kind of value, give --kind. "
                "Otherwise look for values that are many orders of magnitude off."
            )
        if self.study.sparse:
            keys = jax.vmap(jax.random.split, out_axes=1)(draws.key)
            x = jax.device_put(np.asarray(draws.x)[:, self.units.of_sample])
            draws = Draws(x, tuple(map(of_cells, cast(jax.Array, draws.y), keys[0])), keys[1])
        return draws, truth

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        return self.draw_with(null, self.planted(planting), key, indices)

    def draw_with(
        self, null: str, planted: signal.Planting, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        terms = self.output, planted, np.float32(self.span), key, indices, self.scale
        sparse = self.study.sparse is not None
        if null == RELABELLED:
            two_groups = len(self.study.design.levels or ()) == 2
            drawn = draw_subtracted(self.source, *terms, two_groups, sparse)
            return self._delivered(drawn, self._thinned)
        return self._delivered(draw_mirrored(self._mirror, *terms, sparse), self._redrawn)

    def _allowances(self) -> list[str]:
        """What the posterior found in the study, and the draws so have too."""
        posterior, lines = self.posterior, []
        if posterior.features.detection:
            what = "Missing values" if self.study.has_gaps else "Values at the floor"
            what = "Excess zeros" if self.study.kind == "counts" else what
            lines.append(f"{what} were drawn anew, from their fitted dependence on the true value.")
        lines += [f"'{name}' acts on a curve, and the draws follow it." for name in self.curved]
        shift = max(posterior.shift, key=abs)
        if shift and self.study.kind != "counts" and not self._closed:
            lines.append(
                f"Nearly all features differ between the groups by {shift:.2g}. That was "
                "taken for a want of normalisation, and stays in the draws as no effect."
            )
        if posterior.features.trend.any():
            lines.append(
                "The difference between the groups follows abundance in nearly all features. That "
                "was taken for a want of normalisation, and stays in the draws as no effect."
            )
        return lines

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        units, where = self.units, _SCALE_WORDS[self.scale]
        lines = [f"In every draw, each feature's real effect was replaced with chance, {where}."]
        if RELABELLED in names:
            ways = log_labellings(units)
            count = f"{np.exp(ways):,.0f}" if ways < 20 else f"about 10^{ways / np.log(10):.0f}"
            what = "whole units" if units.pooled else "samples"
            if units.pooled and not self.study.design.unit:
                what = f"{len(units)} random pools of cells"
            what += " within blocks" if len(set(units.block[units.compared])) > 1 else ""
            lines.append(f"Relabelled: labels were shuffled between {what} ({count} labellings).")
        if RELABELLED in names and units.continuous:
            tied = some(f"'{name}'" for name in units.continuous)
            lines.append(f"Shuffling cuts the labels' tie to {tied}; only kept labels show that.")
        if LABELS_KEPT in names:
            lines.append("Labels kept: the real groups stayed, with their depths and variances.")
        falls, rises = np.asarray(self.planted(planting).odds).sum(axis=1)
        how_many = f"{rises:,.0f} up and {falls:,.0f} down"
        if units.tested.shape[1] > 1:
            how_many = f"{rises + falls:,.0f} features changed"
        planted = {
            "matched": f"Effects like the real ones were planted: about {how_many}.",
            "standard": "The real data gave no operating point, so a standard signal was planted: "
            "a tenth of the features, at 5 standard errors.",
        }
        if size := signal.size_of(planting):
            planted[planting] = (
                f"An effect of one size was planted in {100 * size[1]:.3g}% of the "
                f"{self.measured.sum():,} measurable features on average, half of them upwards."
            )
        return lines + self._allowances() + ([planted[planting]] if planting in planted else [])
