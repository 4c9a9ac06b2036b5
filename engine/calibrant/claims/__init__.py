"""Claims."""

CLAIMS = {"fdr": None, "fwer": None, "pvalue": None}
