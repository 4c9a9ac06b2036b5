"""The plots of a power analysis."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from calibrant.referee.power import Power
from calibrant.report import plots
from calibrant.report.power import bound, per, scale
from calibrant.simulate.resemblance import SHARES, Resemblance


@plots.figure_of(4.2, 2.8, right=0.2)
def curves(axes: Axes, power: Power) -> None:
    for at, colour, marker in zip(power.sizes, cycle(plots.PALETTE), cycle("osD^vP")):
        points = [(each.effect, *vars(each.power).values()) for each in at.curve]
        effect, estimate, low, high = np.array(points).T
        axes.fill_between(effect, low, high, color=colour, alpha=0.16, linewidth=0)
        axes.plot(effect, estimate, marker=marker, color=colour, label=f"{at.size} {per(power)}")
    axes.axhline(power.question.target, color=plots.INK, linestyle=":", linewidth=0.9)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=f"Effect ({scale(power)})")
    plots.percent_axis(axes, 1.03)
    axes.legend(loc="lower right")


@plots.figure_of(4.2, 2.8)
def errors(axes: Axes, power: Power) -> None:
    estimate, low, high = np.array([[*vars(at.asked.error).values()] for at in power.sizes]).T
    places = np.arange(len(estimate))
    axes.vlines(places, low, high, color=plots.METHOD)
    axes.plot(places, estimate, "o", color=plots.METHOD, clip_on=False)
    axes.set_xticks(places, [str(at.size) for at in power.sizes])
    axes.set(xlim=(-0.5, len(places) - 0.5), xlabel=f"Size ({per(power)})")
    plots.mark_limits(axes, power.settings.level, bound(power), 1.15 * max(*high, bound(power)))


@plots.figure_of(4.2, 2.3, right=0.2)
def resemblance(axes: Axes, alike: Resemblance) -> None:
    axes.plot(alike.real, SHARES, color=plots.GREY, linewidth=3, label="real")
    axes.plot(alike.simulated, SHARES, color=plots.METHOD, linewidth=1.3, label="simulated")
    axes.set(xlabel=alike.name, ylabel="Cumulative share")
    axes.locator_params("x", nbins=5)
    plots.percent_axis(axes, 1)
    axes.legend(loc="lower right")
