import pytest
from click.testing import CliRunner

from calibrant_loop.cli import main
from tests.bench.support import change

SIMULATED = 'data = "data.csv"\nsamples = "samples.csv"\ntest = "condition"\nnull = "relabelled"'


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("= 6", "= ", "is not valid TOML: Invalid value (at line 2"),
        ("replicates", "replicats", "no key 'replicats'. Did you mean 'replicates'?"),
        ("= 6", "= 1", "'replicates' cannot be 1"),
        ("= 6", "= 6\nformat = 2", "'format' takes 1"),
        ("= 6", '= 6\nclaim = "fwr"', "Did you mean 'fwer'?"),
        ("= 6", '= 6\ncorrection = "hlm"', "Did you mean 'holm'?"),
        ("= 6", "= 6\nsize = 3", "'size' belongs in [sweep] or [[scenarios]]"),
        ("[sweep]", "[sweep]\nsizes = 3", "[sweep]: There is no key 'sizes'. Did you mean 'size'?"),
        ("[sweep]", "[sweep]\nlevel = 5", "[sweep]: 'level' cannot be 5"),
        ("[sweep]", "[sweep]\nsize = [3, 4.5]", "'size' takes whole numbers"),
        ("[sweep]", "[sweep]\nsize = 7", "[[scenarios]] 1: The smaller group has 6 units"),
        ("[[scenarios]]", "[scenarios]", "with double brackets"),
        ("[[scenarios]]", "[[scenario]]", "Did you mean 'scenarios'?"),
        ("workers", "worker", "[[methods]] 2: There is no key 'worker'"),
        ("own.py:z_test", "vom", "[[methods]] 1: There is no method 'vom'. Did you mean 'voom'?"),
        ("own.py:z_test", "voom", "method voom: 'voom' needs raw counts"),
        ("own.py:z_test", "own.py:z_tset", "defines no function called 'z_tset'"),
        ('"own.py:z_test"', '"t"\ntimeout = 5', "timeout applies to a script or a command"),
        ('"own.py:z_test"', '"t"\n[[methods]]\nmethod = "t"', "Two methods are called 't'"),
        ('"script.py"', '"classify"', "workers applies to a script or a command"),
        ("scale = 1.5", "scale = [[1]]", "'parameters' takes a table"),
        ('"condition"', '"conditon"', "Did you mean 'condition'?"),
        ('"data.csv"', '"dat.csv"', "dat.csv"),
        ('"relabelled"', '"relabeled"', "Did you mean 'relabelled'?"),
        ("null =", "features = 100\nnull =", "Only a simulation takes features"),
        (SIMULATED, 'model = "bulk"', "Only a real study takes"),
        (SIMULATED, 'model = "blk"\neffect = 1', "Did you mean 'bulk'?"),
        (SIMULATED, 'model = "fitted"\neffect = 1', "needs the study to fit"),
        (SIMULATED, 'model = "bulk"\ntest = "x"', "'test' describes data"),
        (SIMULATED, "", "needs 'data', or a 'model'"),
    ],
)
def test_a_slip_is_named_with_its_place(grid, old, new, said):
    change(grid, old, new)
    done = CliRunner().invoke(main, ["bench", str(grid), "--out", str(grid.parent / "out")])
    assert done.exit_code == 2 and said in done.output and str(grid) in done.output, done.output
    assert not (grid.parent / "out").exists()


def test_the_folder_of_another_verb_is_refused(grid):
    (grid.parent / "verdict.json").write_text("{}")
    done = CliRunner().invoke(main, ["bench", str(grid), "--out", str(grid.parent)])
    assert done.exit_code == 2 and "Give another --out" in done.output
