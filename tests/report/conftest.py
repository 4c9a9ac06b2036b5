"""Results of every shape, made from two stored verdicts.

`format-1/` holds voom and poisson on a simulated 3 v 3 study, with the tables cut to eight rows.
Every release must open them, so they are never regenerated: a new format gets a new folder.
"""

from dataclasses import replace
from math import nan
from pathlib import Path

import pandas as pd
import pytest

from calibrant.findings import aliased_design, method_fails
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.settings import Settings
from calibrant.report import record

STORED = Path(__file__).parent / "format-1"
TRACEBACK = "Traceback (most recent call last):\n" + '  File "<script>", line 7\n' * 40 + "KeyError"


def named(verdict, name):
    return replace(verdict, method=replace(verdict.method, name=name))


def unrun(verdict, decision, finding):
    nothing = dict.fromkeys(("checks", "curves", "reference", "nulls"), ())
    nothing |= {"discoveries": None, "results": None, "replicates": 0}
    return replace(
        verdict, verdict=decision, reason=finding.message, findings=(finding,), **nothing
    )


@pytest.fixture
def certified():
    return record.read(STORED / "certified")


@pytest.fixture
def inflated():
    return record.read(STORED / "inflated")


@pytest.fixture
def aliased(certified):
    finding = aliased_design.FAULT("Each batch holds one group only.", "Collect more samples.")
    return unrun(certified, "ESCALATE", finding)


@pytest.fixture
def crashed(certified):
    finding = method_fails.on_real_data("script.py", TRACEBACK)
    return unrun(named(certified, "script.py"), "REVISE", finding)


@pytest.fixture
def unmeasured(inflated):
    """Every draw failed, so nothing has an estimate."""
    blank = {"estimate": nan, "low": 0.0, "high": 1.0}
    checks = tuple(
        replace(check, status="undecided", trace=(replace(check.trace[0], **blank),), **blank)
        for check in inflated.checks
    )
    rates = dict.fromkeys(("error", "error_se", "power", "power_se"), nan)
    curves = tuple(
        replace(each, replicates=0, null_rate=(nan,) * len(each.thresholds), **rates)
        for each in inflated.curves
    )
    return replace(inflated, checks=checks, curves=curves, reference=curves)


@pytest.fixture
def one_null(certified):
    """A continuous variable and confounder, with a claim about single tests."""
    design = replace(certified.study.design, test="dose", levels=None, adjust=("age",))
    return replace(
        certified,
        checks=tuple(c for c in certified.checks if (c.null, c.name) == ("labels-kept", "pvalue")),
        curves=certified.curves[1:],
        reference=certified.reference[1:],
        settings=Settings(claim="pvalue"),
        study=replace(certified.study, design=design, groups={}, adjusted={"age": "number"}),
    )


@pytest.fixture
def familywise(certified):
    checks = tuple(
        replace(check, gate=check.name in ("fwer", "missed"))
        for check in certified.checks
        if check.name != "fdr"
    )
    return replace(certified, checks=checks, settings=Settings(claim="fwer"))


@pytest.fixture
def comparison(certified, inflated, crashed):
    return Comparison((certified, inflated, crashed), (certified.curves, inflated.curves, ()))


@pytest.fixture
def markup():
    """Text that means something to HTML, rich, matplotlib and jinja."""
    return r"_<i>[/b]$\x${{1}}"


@pytest.fixture
def marked_up(inflated, markup):
    design = replace(inflated.study.design, test=markup, levels=(markup, "b"), unit=markup)
    finding = method_fails.on_draws(markup, 3, 9, f"\x1b[31m{markup}\x1b[0m\x07\udcff\x1b[")
    return replace(
        named(inflated, markup),
        reason=finding.message,
        findings=(replace(finding, fix=markup),),
        assumptions=(markup,),
        study=replace(inflated.study, design=design, groups={markup: 3, "b": 3}, notes=(markup,)),
    )


@pytest.fixture
def permuted():
    columns = ["estimate", "statistic", "pvalue", "padj", "pvalue_maxt"]
    rows = [[1.0, 2.5, 0.02, 0.02, 0.2], [-2.0, -9.0, 0.001, 0.002, 0.001], [nan] * 5]
    table = pd.DataFrame(rows, pd.Index(["weak", "[strong]", "flat"], name="feature"), columns)
    return Permuted(table, 999, False, 0.001, ("One feature was not tested.",))
