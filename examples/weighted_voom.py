"""voom, then a Benjamini-Hochberg correction that gives longer genes more of the level.

calibrant check counts.tsv --samples samples.csv --test condition \\
    --method examples/weighted_voom.py:by_length

It reads lengths.csv, which has each gene's id and its length, from the working folder.
"""

import jax.numpy as jnp
import pandas as pd

import calibrant
from calibrant import steps


@calibrant.jax_method
def weighted_voom(y, design, key, covariate):
    """voom, with weights in proportion to the root of a covariate."""
    table = steps.built_in("voom", y, design, key)
    padj = steps.adjust(jnp.exp(table["log_pvalue"]), "bh", weights=jnp.sqrt(covariate))
    return table | {"padj": padj}


by_length = weighted_voom.bind(covariate=pd.read_csv("lengths.csv", index_col=0)["length"])
