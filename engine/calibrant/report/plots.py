"""The page's plots, each one small inline SVG, so that they reflow on a narrow screen."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calibrant.claims import CLAIMS
from calibrant.findings.hidden_factor import Scores
from calibrant.referee.comparison import Comparison
from calibrant.referee.settings import Settings
from calibrant.referee.verdict import Check, Curves, Verdict
from calibrant.report import words

P = ParamSpec("P")

INK, GREY, METHOD = "#1c2430", "#8b94a1", "#2160a8"
_STATUS = {"pass": "#17754a", "fail": "#b3302a", "undecided": "#96620a"}
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
_MOST_POINTS = 1000
_HALO = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "calibrant",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.markersize": 3.5,
}


def figure_of(
    width: float, height: float, left: float = 0.7, right: float = 0.6
) -> Callable[[Callable[Concatenate[Axes, P], None]], Callable[P, Markup]]:
    """Turn a function that draws on axes into one that returns markup. Sizes are in inches.

    Margins are fixed because a layout engine would draw everything twice.
    """

    def decorate(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
        @wraps(draw)
        def render(*args: P.args, **kwargs: P.kwargs) -> Markup:
            with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # browsers set text
                figure, file = Figure((width, height)), io.StringIO()
                figure.subplots_adjust(
                    left / width, 0.48 / height, 1 - right / width, 1 - 0.12 / height
                )
                draw(figure.add_subplot(), *args, **kwargs)
                unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
                figure.savefig(file, format="svg", metadata=unsigned, transparent=True)
            svg = file.getvalue()
            return Markup(re.sub(r'<g id="\w+\.?\w*"', "<g", svg[svg.index("<svg") :]))

        return render

    return decorate


def percent_axis(axes: Axes, top: float) -> None:
    axes.set_ylim(0, top)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda value, _: words.rate(value))


def mark_limits(axes: Axes, nominal: float, bound: float, top: float) -> None:
    """Lines at the claimed rate and the bound, labelled in the margin without overlapping."""
    percent_axis(axes, top)
    lines = [("bound", bound, "--", max(bound, nominal + 0.08 * top))]
    for name, value, dashes, at in lines + (
        [("claimed", nominal, ":", nominal)] if nominal else []
    ):
        axes.axhline(value, color=INK, linestyle=dashes, linewidth=0.9)
        axes.text(1.02, at, name, transform=axes.get_yaxis_transform(), va="center", size=8.5)


@figure_of(4.2, 2.3)
def evidence(axes: Axes, check: Check) -> None:
    """A confidence sequence. It holds between the traced points too, hence the steps."""
    trace = [(point.replicates, point.estimate, point.low, point.high) for point in check.trace]
    count, estimate, low, high = np.array(trace).T
    colour = _STATUS[check.status]
    axes.fill_between(count, low, high, step="post", color=colour, alpha=0.16, linewidth=0)
    axes.vlines(count[-1], low[-1], high[-1], color=colour, linewidth=2, clip_on=False)
    axes.plot(count, estimate, "o-", color=colour, linewidth=1.2)
    axes.set(xlim=(0, 1.04 * count[-1]), xlabel="Replicates")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    mark_limits(axes, check.nominal, check.bound, min(max(2.8 * check.bound, 1.2 * high[-1]), 1.03))


def _series(verdict: Verdict) -> Iterator[tuple[Curves, dict[str, Any]]]:
    """Each null's curves with their line style: the reference's first, to lie underneath."""
    for who, colour in (("reference", GREY), ("method", METHOD)):
        nulls = verdict.reference if who == "reference" else verdict.curves
        for curves, marker, dashes in zip(nulls, cycle("os^"), cycle(["-", "--", "-."])):
            label = f"{who}, {words.null(curves.null)}"
            yield curves, {"color": colour, "marker": marker, "ls": dashes, "label": label}


@figure_of(4.2, 3.3, right=0.2)
def qq(axes: Axes, verdict: Verdict, tail: bool) -> None:
    """In both the bulk and the tail, p-values that are too small lie above the diagonal."""
    for curves, style in _series(verdict):
        points = np.array([curves.null_rate, curves.thresholds])
        points = -np.log10(points[:, points[0] > 0]) if tail else points
        axes.plot(points[0], points[1], lw=1.1, **style)
    ends = (0, 0.3 - np.log10(verdict.curves[0].thresholds[0])) if tail else (1.02, -0.02)
    axes.plot(ends, ends, color=INK, linewidth=0.7, zorder=0)
    what = "\N{MINUS SIGN}log10 p" if tail else "p"
    axes.set(xlim=ends, ylim=ends, xlabel=f"Expected {what}", ylabel=f"Observed {what}")
    axes.legend(loc="lower right", reverse=True, borderaxespad=0.1)


@figure_of(4.2, 2.5)
def bars(axes: Axes, verdict: Verdict, power: bool) -> None:
    """The claim's error rate, or the power, of the method and the reference in each null."""
    top = 0.0
    both = ("method", verdict.curves, METHOD, -0.17), ("reference", verdict.reference, GREY, 0.17)
    for who, nulls, colour, shift in both:
        pairs = [(c.power, c.power_se) if power else (c.error, c.error_se) for c in nulls]
        value, error = np.reshape(pairs, (-1, 2)).T
        at, reach = np.arange(len(nulls)) + shift, np.nan_to_num(value) + 2 * np.nan_to_num(error)
        axes.bar(at, value, 0.31, yerr=2 * error, color=colour, label=who, error_kw={"lw": 1})
        for x, y, label in zip(at, reach, value, strict=True):
            axes.annotate(
                words.rate(label),
                (x, y),
                (0, 2),
                textcoords="offset points",
                ha="center",
                size=8,
                bbox=_HALO,
            )
        top = reach.max(initial=top)
    names = [words.null(curves.null) for curves in verdict.curves]
    axes.set_xticks(range(len(names)), names)
    axes.set_xlim(-0.6, len(names) - 0.4)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2)
    if power:
        percent_axis(axes, 1.1 * max(top, 1))
    else:
        nominal, bound = _claimed(verdict.settings)
        mark_limits(axes, nominal, bound, 1.15 * max(top, bound))


def _claimed(settings: Settings) -> Sequence[float]:
    return CLAIMS[settings.claim].loss.limits(settings.level)


@figure_of(6.4, 3.9, right=2.1)
def trade_off(axes: Axes, comparison: Comparison) -> None:
    """Error rate against power. The square-root scale keeps sound methods apart beside bad ones."""
    settings, table = comparison.verdicts[0].settings, comparison.table
    nominal, bound = _claimed(settings)
    handles, names = [], []
    styles = zip(cycle(PALETTE), cycle("osD^vP"))
    for name, row in zip(words.labels(comparison), table.itertuples(), strict=True):
        if np.isnan(row.error + row.power):
            continue
        colour, marker = next(styles)
        for across, up in np.eye(2):
            ends = np.array([-2, 2])
            x, y = row.error + across * ends * row.error_se, row.power + up * ends * row.power_se
            axes.plot(x.clip(0, 1), y.clip(0, 1), color=colour, linewidth=1.2)
        face = colour if row.verdict == "CERTIFY" else "white"
        handles += axes.plot(
            row.error, row.power, marker, color=colour, mfc=face, ms=6, clip_on=False, zorder=3
        )
        names.append(words.printable(name if len(name) <= 22 else f"{name[:7]}...{name[-12:]}"))
    right = min(1.15 * max(2 * bound, (table["error"] + 2 * table["error_se"].fillna(0)).max()), 1)
    axes.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
    ticks = np.array([0, 0.001, 0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.7, 1])
    axes.set_xticks(ticks[(ticks == 0) | (ticks >= right / 20) | (ticks == nominal)])
    axes.xaxis.set_major_formatter(lambda value, _: words.rate(value))
    percent_axis(axes, 1.03)
    axes.set(xlim=(0, right), xlabel=words.loss(settings.claim), ylabel="Power")
    axes.axvspan(0, bound, color=_STATUS["pass"], alpha=0.07, linewidth=0)
    for name, value, dashes, side in (
        ("claimed ", nominal, ":", "right"),
        (" bound", bound, "--", "left"),
    ):
        axes.axvline(value, color=INK, linestyle=dashes, linewidth=0.9)
        axes.text(value, 1.03, name.replace(" ", "\N{NO-BREAK SPACE}"), ha=side, va="top", size=8.5)
    # Labels are set afterwards because a legend drops those that start with an underscore.
    legend = axes.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1.01, 1))
    for label, name in zip(legend.get_texts(), names, strict=True):
        label.set_text(name)


@figure_of(4.2, 2.8, right=0.2)
def hidden_factor(axes: Axes, factor: Scores) -> None:
    """The scores against the tested variable. Of very many samples, an even share is drawn."""
    step = -(-len(factor.scores) // _MOST_POINTS)
    tested, scores = np.array(factor.tested[::step]), np.array(factor.scores[::step])
    if tested.dtype.kind == "U":
        groups, tested = np.unique(tested, return_inverse=True)
        means = [scores[tested == place].mean() for place in range(len(groups))]
        places = np.arange(len(groups))
        axes.hlines(means, places - 0.3, places + 0.3, color=INK, linewidth=1.2)
        axes.set_xticks(places, [words.printable(group) for group in groups])
        axes.set_xlim(-0.6, len(groups) - 0.4)
        tested = tested + np.random.default_rng(0).uniform(-0.18, 0.18, len(tested))
    axes.plot(tested, scores, "o", color=METHOD, alpha=0.7, markersize=4.5, markeredgewidth=0)
    axes.set_ylabel("Score")


@figure_of(4.2, 2.2)
def ranks(axes: Axes, counts: Sequence[int]) -> None:
    axes.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True, color=METHOD)
    axes.axhline(sum(counts) / len(counts), color=INK, linestyle="--", linewidth=1)
    axes.set(xlim=(0, 1), xlabel="Rank", ylabel="Count")
