"""What the real data says of each feature's coefficients and errors. Both nulls start from this.

It is fitted once per study, in NumPy on the host, so that no shape of study has to be compiled.
Arrays are units by features.
"""
