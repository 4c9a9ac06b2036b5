"""PyDESeq2's Wald test. It needs the `examples` extra.

calibrant check counts.tsv --samples samples.csv --test condition --method examples/pydeseq2_wald.py
"""

from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats


def analyze(data, samples):
    test = samples.attrs["test"]
    design = "~" + " + ".join(f"`{name}`" for name in [*samples.attrs["adjust"], test])
    counts = data[data.sum(axis=1) > 0].round().astype(int).T
    dds = DeseqDataSet(counts=counts, metadata=samples, design=design, n_cpus=1, quiet=True)
    dds.deseq2()
    reference, alternative = samples[test].cat.categories[:2]
    contrast, level = [test, alternative, reference], samples.attrs["level"]
    stats = DeseqStats(dds, contrast=contrast, alpha=level, n_cpus=1, quiet=True)
    stats.summary()
    return stats.results_df
