"""The referee: the stream of replicates, early stopping, and the verdict."""
