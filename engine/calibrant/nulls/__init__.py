"""Draws with known truth, from a real study."""

from calibrant.errors import InputError
from calibrant.nulls.abundance import Abundance, AbundanceByLevel
from calibrant.nulls.family import Family
from calibrant.nulls.levels import Levels
from calibrant.nulls.population import Population
from calibrant.nulls.replace import Replacement
from calibrant.nulls.sets import Sets
from calibrant.nulls.strata import Strata
from calibrant.nulls.survival import Survival
from calibrant.nulls.threshold import Threshold
from calibrant.nulls.transformed import Transformed, counts_behind
from calibrant.study import Study


def family_of(study: Study) -> Family:
    if study.kind == "genotypes":
        for question in study.design.questions:
            raise InputError(f"On genotypes the referee cannot judge --{question}.")
        from calibrant.nulls.traits import Traits

        return Traits(study)
    if study.strata:
        return Strata(study, family_of)
    if study.design.abundance:
        return AbundanceByLevel(study) if study.pairwise else Abundance(study)
    if study.design.threshold:
        return Threshold(study)
    tested = Survival if study.design.event else Levels if study.pairwise else Replacement
    kind = Sets if study.sets else tested if study.design.test else Population
    found = counts_behind(study)
    return Transformed(study, kind(found[0]), found[1]) if found else kind(study)
