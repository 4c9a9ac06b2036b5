"""The study: a matrix, its sample sheet and its design."""

from calibrant.study.design import Design
from calibrant.study.load import load
from calibrant.study.study import Kind, Study

__all__ = ["Design", "Kind", "Study", "load"]
