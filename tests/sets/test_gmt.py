"""Reading sets, and handing them on."""

import numpy as np
import pandas as pd
import pytest

import calibrant
from calibrant import InputError
from calibrant.study import Design, load
from tests.workers.support import run_on, tables

PLAIN = "up\tabout\tg1\tg2\tg3\nflat\t\tg20\tg21\tg22\tg0\tother\nfew\tna\tg0\tg5\tg6\n"


def with_sets(path, text, data=None):
    path.write_bytes(text.encode())
    counts, sheet = tables()
    return load(counts if data is None else data, sheet, Design("group", sets=str(path)))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\t\t\r\n") + "\r\n\t\t\r\n",
        PLAIN.replace("g2\t", "g2\t g1 \t") + "up\tagain\tg3\tg2\tg1",
        PLAIN.replace("about", '"a, b"').replace("g1", '"g1"').replace("g21", "g21,1.0"),
        PLAIN.replace("about\t", "").replace("\t\t", "\t").replace("na\t", ""),
    ],
    ids=["from a spreadsheet", "repeats", "quotes and weights", "no descriptions"],
)
def test_the_same_sets_however_they_were_saved(tmp_path, text):
    plain, saved = (with_sets(tmp_path / "a.gmt", each) for each in (PLAIN, text))
    assert saved.hashes == plain.hashes and saved.design.sets == "a.gmt"
    assert list(saved.hypotheses.testable) == [True, True, False]  # g0 is constant
    assert with_sets(tmp_path / "a.gmt", PLAIN.replace("g3", "g4")).hashes != plain.hashes


def test_an_id_matches_whatever_its_version(tmp_path):
    data = tables()[0].set_axis([f"ENSG{number:011}.7" for number in range(40)])
    text = "a\tna\tENSG00000000001\tENSG00000000002.3\tENSG00000000003.7"
    assert list(with_sets(tmp_path / "a.gmt", text, data).sets.of(0)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a\tna\t7157\t1956\t672", "ids like 7157, 1956, 672, and the matrix like g0, g1, g2"),
        (PLAIN.upper(), "but for their case"),
        (PLAIN.replace("\t", ","), "with tabs between"),
        (PLAIN + "up\tna\tg7\tg8\tg9", "Lines 1 and 4 .* both name the set 'up'"),
        ("a\tna\tg1\tg2", "none can be tested"),
    ],
)
def test_bad_sets_get_a_clear_error(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        with_sets(tmp_path / "a.gmt", text)


def test_a_function_and_a_jax_method_get_the_testable_sets(tmp_path):
    def analyze(data, samples):
        means = {name: data.loc[ids].mean(axis=None) for name, ids in samples.attrs["sets"].items()}
        return 1 / pd.Series(means)

    @calibrant.jax_method
    def on_device(y, design, key):
        return 1 / design.sets.mean(y).mean(axis=1)

    study = with_sets(tmp_path / "a.gmt", PLAIN)
    expected = -np.log([study.data.iloc[at : at + 3].mean(axis=None) for at in (1, 20)])
    for method in (calibrant.external(analyze, workers=1), on_device):
        np.testing.assert_allclose(run_on(method, study).result.log_p[0], expected, 1e-5)
