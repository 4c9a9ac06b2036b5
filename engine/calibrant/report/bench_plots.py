"""The plots of a benchmark: one figure per scenario and null, with a column per measure."""

from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from calibrant.core.gate import TOLERANCE
from calibrant.grids.result import Bench
from calibrant.report import bench as wording
from calibrant.report import plots, words

_WIDTH, _ROW, _LINE, _LETTERS = 9.0, 1.75, 0.2, 130
"""Inches for the figure, a row of panels and a line of the legend; and letters per line."""
_LABELS = {"size": "Units per group", "effect": "Effect", "level": "Level"}

Styles = dict[str, dict[str, Any]]


def _panel(axes: Axes, rows: pd.DataFrame, across: str, measure: str, styles: Styles) -> None:
    """The values of `across` are evenly spaced, and the methods side by side at each."""
    steps = rows.drop_duplicates(across).sort_values(across)
    names = [wording.value(across, each) for each in steps[across]]
    spread = np.linspace(-1, 1, len(styles) + 2)[1:-1] * 0.25
    for (method, style), shift in zip(styles.items(), spread, strict=True):
        own = rows[rows["method"] == method].sort_values(across)
        x = np.array([names.index(wording.value(across, each)) for each in own[across]]) + shift
        axes.vlines(x, own[f"{measure}_low"], own[f"{measure}_high"], color=style["color"], lw=1)
        axes.plot(x, own[measure], lw=1, clip_on=False, **style)
    levels, edges = steps["level"].to_numpy(), np.arange(len(names) + 1) - 0.5
    marks = {"error": [levels, TOLERANCE * levels], "bias": [0 * levels], "coverage": [1 - levels]}
    for heights, dashes in zip(marks.get(measure, ()), (":", "--"), strict=False):
        axes.step(edges, [*heights, heights[-1]], dashes, where="post", c=plots.INK, lw=0.8)
    axes.set_xticks(range(len(names)), names)
    axes.set_xlim(edges[0], edges[-1])


def _scale(axes: Axes, rows: pd.DataFrame, measure: str) -> None:
    """A square-root scale for errors keeps sound methods apart beside bad ones."""
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if measure == "power":
        axes.set_ylim(0, 1.02)
    if measure == "coverage":
        axes.set_ylim(top=1)
    if measure == "error":
        top = min(1.1 * max(2 * rows["level"].max(), rows["error_high"].max()), 1)
        axes.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
        ticks = np.array([0, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1])
        axes.set_yticks(ticks[(ticks == 0) | (ticks >= top / 25)])
        axes.set_ylim(0, top)
    if measure != "bias":
        axes.yaxis.set_major_formatter(lambda value, _: words.rate(value))


def figure(bench: Bench, title: str, rows: pd.DataFrame, pdf: Any) -> Markup:
    """The first swept axis runs across, and the others give the rows. `PdfPages` gain a page."""
    across, *others = wording.swept(rows) or ["size"]
    bands = [band for _, band in rows.groupby(others, dropna=False)] if others else [rows]
    shown = {key: name for key, name in wording.measures(bench).items() if rows[key].count()}
    looks = zip(bench.methods, cycle(plots.PALETTE), cycle("osD^vP"))
    styles: Styles = {
        name: {"color": colour, "marker": marker}
        for name, colour, marker in looks
        if name in set(rows["method"])
    }
    labels = [name if len(name) <= 55 else f"{name[:20]}...{name[-32:]}" for name in styles]
    keys_across = _LETTERS // (max(map(len, labels)) + 8)
    head = 0.35 + _LINE * ceil(len(styles) / keys_across)
    height = head + 0.45 + _ROW * len(bands)

    def draw(blank: Axes) -> None:
        sheet: Any = blank.figure
        blank.remove()
        margins = {"left": 0.09 if others else 0.06, "right": 0.99, "wspace": 0.36, "hspace": 0.18}
        margins |= {"top": 1 - head / height, "bottom": 0.48 / height}
        grid = sheet.subplots(
            len(bands), 4, sharex=True, sharey="col", squeeze=False, gridspec_kw=margins
        )
        for column, (measure, name) in zip(grid.T, shown.items(), strict=False):
            for axes, band in zip(column, bands, strict=True):
                _panel(axes, band, across, measure, styles)
            _scale(column[0], rows, measure)
            column[0].set_title(name, size=9)
            column[-1].set_xlabel(_LABELS[across])
        for axes, band in zip(grid[:, 0], bands, strict=True):
            axes.set_ylabel(wording.setting(band, others).replace(", ", "\n"))
        for axes in grid[:, len(shown) :].flat:
            axes.set_axis_off()
        keys = [Line2D([], [], lw=1, **style) for style in styles.values()]
        # Labels are set afterwards because a legend drops those that start with an underscore.
        legend = sheet.legend(
            keys, ["-"] * len(keys), loc="upper center", bbox_to_anchor=(0.5, 1), ncols=keys_across
        )
        for label, name in zip(legend.get_texts(), labels, strict=True):
            label.set_text(words.printable(name))
        if pdf is not None:
            heading = sheet.suptitle(
                words.printable(title), y=1, va="bottom", weight="bold", size=10
            )
            pdf.savefig(sheet, bbox_inches="tight")
            heading.set_visible(False)

    return plots.figure_of(_WIDTH, height)(draw)()
