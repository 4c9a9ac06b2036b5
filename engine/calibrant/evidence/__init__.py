"""E-values, confidence sequences and multiplicity. Each piece can be used on its own."""
