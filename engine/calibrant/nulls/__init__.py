"""Draws with known truth, from a real study."""

from calibrant.nulls.family import Family
from calibrant.nulls.population import Population
from calibrant.nulls.replace import Replacement
from calibrant.nulls.transformed import Transformed, counts_behind
from calibrant.study import Study


def family_of(study: Study) -> Family:
    if study.kind == "genotypes":
        from calibrant.nulls.traits import Traits

        return Traits(study)
    if not study.design.test:
        return Population(study)
    found = counts_behind(study)
    return Transformed(study, *found) if found else Replacement(study)
