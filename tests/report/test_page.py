import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from calibrant.referee.comparison import Comparison
from calibrant.referee.parts import Parts
from calibrant.referee.power import AtSize, Estimate, Measured, Power, Question
from calibrant.referee.sbc import Calibration
from calibrant.report import page, words

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    """A page as its reader meets it."""

    def __init__(self, result, notebook=False):
        super().__init__()
        self.source = result._repr_html_() if notebook else page.html(result)
        self.tags, self._texts = [], []
        self.feed(self.source.rpartition("<body>")[2])
        self.text = " ".join(" ".join(self._texts).split())
        self.plots = self.tags.count("svg")

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self._texts.append(data)


def test_the_verdict_comes_first_and_the_limits_follow_the_evidence(inflated):
    text, finding = Page(inflated).text, inflated.findings[0]
    parts = ["REVISE", inflated.reason, finding.fix, "no more specific cause", "The evidence"]
    parts += ["QQ plot", "Errors and power", inflated.method.sha256, inflated.assumptions[0]]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert text.count(inflated.reason) == 1
    assert "The method was not certified" in text


def test_the_page_is_self_contained_and_reproducible(certified):
    seen = Page(certified)
    assert not {"script", "img", "iframe"} & set(seen.tags)
    assert not re.search(r'src=|href="(?!#|data:)|url\((?!#)|@import', seen.source)
    assert seen.source == page.html(certified)


def test_only_gates_have_a_status(certified):
    text = Page(certified).text
    assert "far tail" in text
    assert "undecided" not in text


@pytest.mark.parametrize(
    ("shape", "plots", "phrase"),
    [
        ("aliased", 0, "No error rate was measured"),
        ("crashed", 0, 'File "<script>", line 7 KeyError'),
        ("unmeasured", 4, "n/a"),
        ("one_null", 5, "false positive rate of at most 5% when testing dose, given age, on our"),
        ("familywise", 6, "the chance of any false discovery was 6.25%"),
        ("comparison", 1, "1 of 3 methods is certified: voom."),
    ],
)
def test_every_shape_of_result(shape, plots, phrase, request):
    seen = Page(request.getfixturevalue(shape))
    assert seen.plots == plots
    assert phrase in seen.text
    assert not re.search(r"\b(nan|None)\b", seen.text)


def test_a_fault_of_the_design_is_told_once_in_a_comparison(aliased):
    seen = Page(Comparison((aliased, aliased), ((), ())))
    assert seen.plots == 0
    assert seen.text.count(aliased.reason) == 1
    assert "voom (1), voom (2): aliased-design" in seen.text


def test_users_text_stays_text(marked_up, markup):
    seen = Page(marked_up)
    assert "i" not in seen.tags
    assert f"The first error: {markup}" in seen.text
    assert seen.text.isprintable()
    assert seen.source.count("<pre>") == seen.source.count("</pre>")


def test_users_text_stays_text_in_a_plot(marked_up, markup):
    other = replace(marked_up, method=replace(marked_up.method, name="方法"))
    seen = Page(Comparison((marked_up, other), (marked_up.curves,) * 2))
    plot = seen.text.partition("Errors against power")[2].partition("Healthy")[0]
    assert f"{markup} 方法" in plot
    assert "i" not in seen.tags


@pytest.fixture
def parts(certified, inflated, markup):
    return Parts.of(
        {"B cells": certified, markup: inflated}, {"T cells": "One group only."}, certified.study
    )


@pytest.fixture
def calibration(inflated, markup):
    shared = ("verdict", "reason", "replicates", "findings", "settings", "device", "versions")
    checks = (replace(inflated.checks[0], name="interval", null=markup),)
    given = {name: getattr(inflated, name) for name in shared}
    return Calibration(checks=checks, ranks={markup: (9, 2, 1, 8)}, seconds=1, **given)


@pytest.fixture
def power(certified):
    measured = Measured(1.0, Estimate(0.9, 0.85, 0.95), Estimate(0.04, 0.03, 0.05), 64, 0)
    at = AtSize(6, measured, Estimate(0.8, 0.7, 0.9), (measured,))
    question = Question(sizes=(6,), effect=1.0, target=0.8, replicates=64, changed=0.1)
    given = {
        name: getattr(certified, name) for name in ("settings", "method", "device", "versions")
    }
    rest = {"parameters": {}, "resemblance": (), "study": None, "failure": None, "seconds": 1}
    return Power(
        (at,), question, kind="counts", features=50, cells=1, simulation=(), **given, **rest
    )


@pytest.mark.parametrize(
    ("shape", "ending"),
    [
        ("aliased", "6 samples). The method was not certified (finding: aliased-design)."),
        ("comparison", "The method script.py was not certified (finding: method-fails)."),
        ("parts", f"No check was possible for T cells. {words.PARTS_APART}"),
        ("power", "voom reaches 80% power for a log2 fold change of 1 with 6 per group."),
    ],
)
def test_a_report_ends_with_a_methods_paragraph(shape, ending, request):
    text = Page(request.getfixturevalue(shape), notebook=True).text
    assert text.partition("For a methods section ")[2].startswith("We ")
    assert text.endswith(ending)


@pytest.mark.parametrize(
    ("shape", "phrase"),
    [
        ("aliased", "ESCALATE A person must decide"),
        ("parts", "1 of 3 parts certified."),
        ("permuted", "[strong] -2 -9 0.001 0.002 0.001 weak"),
        ("calibration", "The rank of the truth"),
    ],
)
def test_a_notebook_gets_a_styled_fragment(shape, phrase, request):
    seen = Page(request.getfixturevalue(shape), notebook=True)
    assert phrase in seen.text
    assert seen.tags[:3] == ["div", "style", "main"]
    assert not {"html", "head", "body", "i", "script"} & set(seen.tags)
