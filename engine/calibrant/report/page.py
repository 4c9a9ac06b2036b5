"""A result as one self-contained HTML page, with no scripts and nothing to fetch.

A notebook shows the same page. Results are plain data from lower layers, so they get their
`_repr_html_` here.
"""

from functools import cache
from typing import TYPE_CHECKING

from calibrant.findings import catalogue
from calibrant.referee.comparison import Comparison
from calibrant.referee.verdict import Verdict
from calibrant.report import words

if TYPE_CHECKING:
    from jinja2 import Environment


def _explanation(code: str) -> str:
    """The manual's entry on a fault, less its general fix: a finding brings its own."""
    paragraphs = catalogue()[code][1].split("\n\n") if code in catalogue() else []
    return " ".join(each for each in paragraphs if not each.startswith("Fix:"))


@cache
def templates() -> "Environment":
    # Imported late: matplotlib takes a second, which a run that writes no page need not pay.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from calibrant.report import plots

    environment = Environment(
        loader=PackageLoader("calibrant.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: words.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"words": words, "plots": plots, "explanation": _explanation, "zip": zip}
    return environment


def html(result: Verdict | Comparison) -> str:
    if isinstance(result, Verdict) and result.parts:
        return templates().get_template("split.html").render(split=result)
    name = "verdict" if isinstance(result, Verdict) else "comparison"
    return templates().get_template(f"{name}.html").render({name: result})
