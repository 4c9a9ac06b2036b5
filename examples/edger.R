# edgeR's quasi-likelihood F-test.
#   calibrant check counts.tsv --samples samples.csv --test condition --method examples/edger.R
suppressMessages(library(edgeR))

analyze <- function(data, samples) {
  # With the tested variable first, the second coefficient is the contrast.
  terms <- c(attr(samples, "test"), attr(samples, "adjust"))
  design <- model.matrix(~., samples[terms])
  counts <- calcNormFactors(DGEList(data[rowSums(data) > 0, ]))
  fit <- glmQLFit(estimateDisp(counts, design), design)
  topTags(glmQLFTest(fit, coef = 2), n = Inf)
}
