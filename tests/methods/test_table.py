import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibrant.evidence.multiplicity import adjust
from calibrant.methods.table import TableError, Tables
from calibrant.study import Design, load

P, PADJ, CHANGE = [0.01, 0.2, 1e-200], [0.015, 0.2, 3e-200], [1.0, -2.0, 3.0]
IDS = ["a", "b", "c"]


def tables(ids=IDS):
    data = pd.DataFrame([[0] * 4, *([1, 2, 3, 4 + n] for n in range(len(ids)))], ["zero", *ids])
    return Tables(load(data, pd.DataFrame({"group": list("xxyy")}), Design("group")))


def table(**columns):
    return pd.DataFrame(columns, index=IDS)


@pytest.mark.parametrize(
    ("names", "others"),
    [
        ("pvalue padj estimate", "ci_low ci_high"),
        ("pvalue padj log2FoldChange", "baseMean lfcSE stat"),
        ("PValue FDR logFC", "logCPM F"),
        ("P.Value adj.P.Val logFC", "AveExpr t B"),
        ("pvals pvals_adj logfoldchanges", "scores pct_nz_group"),
        ("p_val p_val_adj avg_log2FC", "pct.1 pct.2"),
    ],
)
def test_the_packages_column_names_are_understood(names, others):
    columns = dict.fromkeys(others.split(), 0.5) | dict(
        zip(names.split(), (P, PADJ, CHANGE), strict=True)
    )
    result = tables().result(table(**columns).iloc[::-1])
    assert_allclose(result.log_p, np.log(P))
    assert_array_equal(result.padj, PADJ)
    assert_array_equal(result.estimate, CHANGE)
    assert result.called is None


def test_missing_rows_and_na_are_not_tested():
    given = pd.DataFrame({"pvalue": [np.nan, 0, 0.5], "padj": [0, 0, 1]}, ["a", "c", "zero"])
    result = tables().result(given)
    assert_array_equal(result.log_p, [np.nan, np.nan, -np.inf])
    assert_array_equal(result.padj, [np.nan, np.nan, 0])


@pytest.mark.parametrize(
    "flags",
    [[True, False, None], ["TRUE", "FALSE", np.nan], [1, 0, 0], pd.array([True, False, None])],
)
def test_the_methods_own_list_is_kept(flags):
    assert_array_equal(tables().result(table(pvalue=P, called=flags)).called, [True, False, False])


def test_an_adjusted_mean_is_not_taken_for_adjusted_p_values():
    assert tables().result(table(pvalue=P, adjusted_mean=CHANGE)).padj is None


def test_row_numbers_do_not_pass_for_numeric_ids():
    given = pd.DataFrame({"gene": [3, 1, 2], "pvalue": P}, index=["1", "2", "3"])
    assert_allclose(tables(["1", "2", "3"]).result(given).log_p, np.log(P)[[1, 2, 0]])


def test_a_column_of_symbols_does_not_displace_the_ids():
    assert_allclose(tables().result(table(gene=list("XYZ"), pvalue=P)).log_p, np.log(P))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (table(padj=PADJ), "no column of unadjusted p-values"),
        (table(pvalue=[0.1, 1.5, -3]), r"2 values outside \[0, 1\], such as 1.5 for 'b'"),
        (table(pvalue=P, padj=[0, np.inf, 0]), "'padj' has 1 values outside"),
        (table(pvalue=["0.1", "<2e-16", "1"]), "must hold numbers"),
        (table(pvalue=P, PValue=PADJ), "pvalue, PValue differ"),
        (table(pvalue=P, padj=P, FDR=PADJ), "padj, FDR differ"),
        (table(pvalue=P, p_bonferroni=PADJ), "'p_bonferroni' looks like adjusted"),
        (table(pvalue=P, significant=["up", "no", "no"]), "true or false, not 'up'"),
        (table(pvalue=[np.nan, 1, 1], called=[1, 0, 0]), "calls a but gives no p-value"),
        (table(pvalue=P).rename({"b": "B"}), "rows for B, which are not features"),
        (table(pvalue=P).reset_index(drop=True), "Index it by the data's own ids"),
        (table(pvalue=P).rename({"b": "a"}), "lists a more than once"),
    ],
)
def test_a_malformed_table_is_refused(given, message):
    with pytest.raises(TableError, match=message):
        tables().result(given)


def test_a_batch_holds_failures_as_untested_rows():
    reader = tables()
    good, bare = reader.result(table(pvalue=P, padj=PADJ)), reader.result(table(pvalue=P))
    empty = reader.result(pd.DataFrame({"pvalue": []}))
    batch = reader.batch(["x" * 9000 + "the cause", empty, good, bare])
    assert batch.errors[0].endswith("the cause") and len(batch.errors[0]) <= 2000
    assert batch.errors[1:3] == (None, None)
    assert "same columns every time" in batch.errors[3]
    assert_array_equal(np.isnan(batch.result.log_p).all(axis=1), [True, True, False, True])
    assert_array_equal(batch.result.padj[2], PADJ)


def test_a_table_with_rows_and_no_p_value_is_refused():
    with pytest.raises(TableError, match="no p-value for any feature"):
        tables().result(table(pvalue=[np.nan] * 3))


def test_the_rows_of_a_table_that_is_cut_by_significance_are_its_list():
    ids = [f"g{index}" for index in range(200)]
    p = np.r_[np.full(5, 1e-6), np.linspace(0.004, 1, 195)]
    whole, reader = pd.DataFrame({"pvalue": p, "padj": adjust(p)}, ids), tables(ids)
    kept = {
        "all": whole,
        "raw hits": whole[p < 0.05],
        "adjusted hits": whole[whole["padj"] < 0.05],
        "expressed": whole[::2],
        "one candidate": whole[10:11],
        "own list": whole[p < 0.05].assign(called=whole["padj"] < 0.05),
    }
    batch = reader.batch([reader.result(each) for each in kept.values()])
    assert not any(batch.errors)
    assert list(batch.result.called.sum(axis=1)) == [5, 14, 5, 3, 0, 5]
