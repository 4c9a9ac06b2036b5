"""The Python interface."""

from calibrant.api.power import power
from calibrant.api.sbc import sbc
from calibrant.api.verbs import check, compare, permute
from calibrant.methods.custom import jax_method
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.parts import Parts
from calibrant.referee.power import Power
from calibrant.referee.sbc import Calibration
from calibrant.referee.verdict import Verdict

__all__ = [
    "Calibration",
    "Comparison",
    "Parts",
    "Permuted",
    "Power",
    "Verdict",
    "check",
    "compare",
    "jax_method",
    "permute",
    "power",
    "sbc",
]
