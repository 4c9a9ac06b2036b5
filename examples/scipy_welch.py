"""Welch's t-test on log counts, scaled by the median ratio. It ignores any adjustments.

calibrant check counts.tsv --samples samples.csv --test condition --method examples/scipy_welch.py
"""

import numpy as np
import pandas as pd
from scipy import stats


def analyze(data, samples):
    logs = np.log2(data[data.mean(axis=1) >= 10] + 1)
    logs -= logs.sub(logs.mean(axis=1), axis=0).median()
    group = samples[samples.attrs["test"]]
    reference, alternative = (logs.loc[:, group == level] for level in group.cat.categories[:2])
    test = stats.ttest_ind(alternative, reference, axis=1, equal_var=False)
    change = alternative.mean(axis=1) - reference.mean(axis=1)
    return pd.DataFrame({"estimate": change, "pvalue": test.pvalue})
