"""Showing results in a notebook. Importing this gives each kind of result its display."""

import re
from typing import Any

from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.power import Power
from calibrant.referee.sbc import Calibration
from calibrant.referee.studies import Certification, Estimates
from calibrant.referee.verdict import Verdict
from calibrant.report import page, simulated

_TEMPLATES: dict[type, str] = {
    Permuted: "permuted.html",
    Calibration: "calibration.html",
    Estimates: "estimates.html",
    Certification: "certification.html",
}


def embedded(result: Any) -> str:
    """The page without its frame. The classes keep MathJax from reading a name as a formula."""
    if name := _TEMPLATES.get(type(result)):
        whole = page.templates().get_template(name).render(result=result)
    else:
        whole = simulated.html(result) if isinstance(result, Power) else page.html(result)
    inner = "".join(found[0] for found in re.finditer(r"(?s)<(style|main)\b.*?</\1>", whole))
    return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


for _result in (Verdict, Comparison, Power, *_TEMPLATES):
    _result._repr_html_ = embedded  # type: ignore[attr-defined]
