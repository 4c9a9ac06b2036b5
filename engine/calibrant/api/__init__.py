"""The Python interface."""

from calibrant.api.verbs import check, compare, permute
from calibrant.methods.custom import jax_method
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.verdict import Verdict

__all__ = ["Comparison", "Permuted", "Verdict", "check", "compare", "jax_method", "permute"]
