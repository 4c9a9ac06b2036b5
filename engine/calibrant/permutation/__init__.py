"""Permutation p-values and max-T for every feature, as matrix products."""

from calibrant.permutation.run import Permuted, permute

__all__ = ["Permuted", "permute"]
