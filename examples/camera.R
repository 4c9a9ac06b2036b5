# limma's competitive test of gene sets, with the correlation estimated in each set.
#   calibrant check logs.tsv --samples samples.csv --test condition --sets sets.gmt \
#       --method examples/camera.R
suppressMessages(library(limma))

analyze <- function(data, samples) {
  # With the tested variable first, the second coefficient is the contrast.
  terms <- c(attr(samples, "test"), attr(samples, "adjust"))
  design <- model.matrix(~., samples[terms])
  index <- ids2indices(attr(samples, "sets"), rownames(data))
  camera(data, index, design, contrast = 2, inter.gene.cor = NA)
}
