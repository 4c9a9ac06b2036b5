"""The public verbs: each explains its parameters, has an example that runs, and speaks Python."""

import doctest
import inspect

import pytest

import calibrant
from calibrant import InputError
from calibrant.api.public import verb
from calibrant.findings.finding import Finding
from calibrant.flags import keeping_flags
from calibrant.grids.schema import ScenarioEntry
from calibrant.report import record
from calibrant.study.options import DesignOptions
from calibrant_loop.cli import main
from calibrant_loop.research.brief import DataSet
from tests.support import check, small

PUBLIC = {
    f"{module.__name__}.{name}": public
    for module in (calibrant, calibrant.steps, calibrant.evidence)
    for name in module.__all__
    if inspect.isfunction(public := getattr(module, name)) or name in ("Measure", "Loss", "Rule")
}


@pytest.mark.parametrize("path", PUBLIC)
def test_each_parameter_is_explained_and_the_example_runs(path):
    public, name = PUBLIC[path], path.rpartition(".")[2]
    if name == "on_cluster":
        pytest.importorskip("distributed")
    for parameter in inspect.signature(public).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert f"    {parameter.name}: " in public.__doc__
    example = doctest.DocTestParser().get_doctest(public.__doc__, {name: public}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_whatever_reads_a_study_takes_every_option_of_the_design():
    takes = {path: inspect.signature(each).parameters for path, each in PUBLIC.items()}
    takes |= {"grid": ScenarioEntry.model_fields, "brief": DataSet.model_fields}
    takes["command"] = {each.name for each in main.get_command(None, "check").params}
    reading = {path: names for path, names in takes.items() if "samples" in names}
    assert len(reading) >= 10
    lacking = {path: DesignOptions.__annotations__.keys() - set(reading[path]) for path in reading}
    assert {path: names for path, names in lacking.items() if names} == {}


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
        (
            "'a --where b=c' needs --ignore 'a --where b=c'.",
            "'a --where b=c' needs ignore='a --where b=c'.",
        ),
        ("Add --resume --max-replicates 800. Or", "Add resume=True, max_replicates=800. Or"),
        ("Give --test 2 --adjust a.b --adjust c.", "Give test='2', adjust=['a.b', 'c']."),
        ("Add --ignore run instead.", "Add ignore='run' instead."),
        ("Use --unit instead of --adjust.", "Use `unit` instead of `adjust`."),
        ("Give --levels A,B if it has more.", "Give levels=['A', 'B'] if it has more."),
        ("Try --method 'classify(features=1)'.", "Try method='classify(features=1)'."),
        ("Add --unit 'it'\"'\"'s'.", 'Add unit="it\'s".'),
        (
            "Give --test a factor, or add --resume to go on.",
            "Give `test` a factor, or add resume=True to go on.",
        ),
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


def test_a_new_option_is_reworded_from_the_signature_alone():
    fix = "Add --joint, --threshold 0.5 or --contrast B-A."

    @verb
    def new(joint: bool = False, threshold: float | None = None, contrast: str | None = None):
        return Finding("code", True, "It failed.\ntool: no --threshold 1", fix)

    assert new().fix == "Add joint=True, threshold=0.5 or contrast='B-A'."
    assert new().message.endswith("tool: no --threshold 1")
    with keeping_flags():
        assert new().fix == fix


def test_so_is_an_error_that_a_verb_s_iterator_raises():
    @verb
    def new():
        yield 1
        raise InputError("Give --kind counts.")

    with pytest.raises(InputError, match="kind='counts'"):
        list(new())


def test_a_verdict_and_what_is_printed_name_keywords_and_its_files_name_flags(tmp_path, capsys):
    data, samples = small(sizes=(12, 12), kind="continuous")
    samples = samples.assign(run=["r1"] * 12 + ["r2"] * 12, site=["x", "y"] * 12)
    design = {"test": "condition", "adjust": "run", "by": "site"}
    found = calibrant.check(data, samples, **design, method="ols", out=tmp_path)
    assert type(found.parts["x"]) is calibrant.Verdict and isinstance(found, calibrant.Verdict)
    printed = capsys.readouterr().err
    assert "`levels` or `where`" in " ".join(printed.split()) and "--" not in printed
    assert "`unit` instead of `adjust`" in found.findings[0].fix
    assert "--unit instead of --adjust" in record.read(tmp_path).findings[0].fix
