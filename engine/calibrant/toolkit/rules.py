"""The steps of `check_rule`, `rule_power` and `combine_rules`, on a study that is loaded."""

from calibrant.evidence.rule import Rule
from calibrant.evidence.support import combine, rule_e_value
from calibrant.nulls.score import places_of
from calibrant.referee.rule_check import judge_rule
from calibrant.referee.rule_power import planned_power
from calibrant.referee.rule_words import require_one_effect, units_of_effect
from calibrant.study import Study

__all__ = [
    "combine",
    "judge_rule",
    "planned_power",
    "require_features",
    "require_one_effect",
    "rule_e_value",
    "units_of_effect",
]


def require_features(study: Study, rule: Rule) -> None:
    """Raises InputError unless the features that the rule names can be used in this study."""
    places_of(study, rule.features)
