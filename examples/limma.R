# limma-voom, on the genes that edgeR's filter keeps.
#   calibrant check counts.tsv --samples samples.csv --test condition --method examples/limma.R
suppressMessages(library(edgeR))
suppressMessages(library(limma))

analyze <- function(data, samples) {
  # With the tested variable first, the second coefficient is the contrast.
  terms <- c(attr(samples, "test"), attr(samples, "adjust"))
  design <- model.matrix(~., samples[terms])
  counts <- calcNormFactors(DGEList(data[filterByExpr(data, design), ]))
  fit <- eBayes(lmFit(voom(counts, design), design))
  topTable(fit, coef = 2, number = Inf)
}
