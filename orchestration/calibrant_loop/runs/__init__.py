"""What the loop, the tree and research runs share: one record, one driver, one page."""
