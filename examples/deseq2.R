# DESeq2's Wald test.
#   calibrant check counts.tsv --samples samples.csv --test condition --method examples/deseq2.R
suppressMessages(library(DESeq2))

analyze <- function(data, samples) {
  test <- attr(samples, "test")
  design <- reformulate(sprintf("`%s`", c(attr(samples, "adjust"), test)))
  dds <- DESeqDataSetFromMatrix(round(data[rowSums(data) > 0, ]), samples, design)
  groups <- levels(samples[[test]])
  contrast <- c(test, groups[2], groups[1])
  results(DESeq(dds, quiet = TRUE), contrast = contrast, alpha = attr(samples, "level"))
}
