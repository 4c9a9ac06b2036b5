"""The public verbs: each explains its parameters, has an example that runs, and speaks Python."""

import doctest
import inspect

import pytest

import calibrant
from calibrant import InputError
from tests.support import check

VERBS = ["check", "compare", "permute", "power", "bench", "sbc", "draws", "estimate", "certify"]
VERBS += ["check_rule", "rule_power", "combine_rules"]


@pytest.mark.parametrize("name", [*VERBS, "Measure", "Loss", "Rule"])
def test_each_parameter_is_explained_and_the_example_runs(name):
    public = getattr(calibrant, name)
    for parameter in inspect.signature(public).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert f"    {parameter.name}: " in public.__doc__
    example = doctest.DocTestParser().get_doctest(public.__doc__, {name: public}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_a_mistyped_option_gets_its_correction():
    with pytest.raises(InputError, match="Did you mean 'adjust'"):
        check("t", adjsut="batch")


@pytest.mark.parametrize(
    ("for_command", "in_python"),
    [
        ("--max-replicates must be at least 1.", "`max_replicates` must be at least 1."),
        ("Give --kind counts or --kind intensities.", "Give kind='counts' or kind='intensities'."),
        ("Give --levels REF,ALT.", "Give levels=['REF', 'ALT']."),
        ("If so, add --factor 'my dose'.", "If so, add factor='my dose'."),
        ("Add --where run=b.", "Add where={'run': 'b'}."),
        ("Give either --method or --command.", "Give either `method` or `command`."),
        ("The tool said: no flag --fast.", "The tool said: no flag --fast."),
    ],
)
def test_an_error_names_keywords_in_python_and_flags_to_the_command(
    for_command, in_python, monkeypatch
):
    def refuse(*_):
        raise InputError(for_command)

    monkeypatch.setattr("calibrant.api.verbs.settings_of", refuse)
    with pytest.raises(InputError) as raised:
        check("t")
    assert (raised.value.for_command, str(raised.value)) == (for_command, in_python)
