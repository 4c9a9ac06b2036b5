"""Which null hypothesis a verdict is about, in words."""

from dataclasses import replace

from calibrant.study import Design


def null_hypothesis(design: Design) -> str:
    """Empty for the usual one: that a feature has no effect in one contrast."""
    if design.by:
        within = null_hypothesis(replace(design, by=None)) or "a feature has no effect"
        return f"{within} within a level of '{design.by}', whatever the mix of those levels"
    if design.event:
        given = ", given the adjustments" if design.adjust else ""
        return f"the hazard does not depend on a feature{given}"
    if design.competitive:
        return "a set's features change no more than features chosen at random (competitive)"
    if design.sets:
        return "none of a set's features changes (self-contained)"
    if design.abundance:
        where = "whatever" if not design.levels else "in each compared level of"
        return (
            f"a type's share of all the cells of a sample is the same {where} '{design.test}'. "
            "Shares are relative: if one type grows, the others' shares fall, and that is a change"
        )
    if design.threshold:
        return f"a feature's effect is at most {design.threshold:g} either way"
    if design.joint and design.interaction:
        return f"the effects of {' and '.join(design.interaction)} on a feature add"
    if design.joint:
        return f"a feature is alike in all {len(design.levels or ())} levels"
    if design.contrast:
        return (
            "a feature is alike in the two levels of a contrast, with all contrasts as one family"
        )
    return ""
