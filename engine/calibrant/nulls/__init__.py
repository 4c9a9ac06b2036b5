"""Draws with known truth, from a real study."""

from calibrant.nulls.family import Family
from calibrant.nulls.population import Population
from calibrant.nulls.replace import Replacement
from calibrant.study import Study


def family_of(study: Study) -> Family:
    if study.kind == "genotypes":
        from calibrant.nulls.traits import Traits

        return Traits(study)
    return Replacement(study) if study.design.test else Population(study)
