# R's p-values for the last column of a model matrix: Rscript limma.R FOLDER counts|continuous
suppressMessages(library(edgeR))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
y <- as.matrix(read.table("y.txt"))
design <- as.matrix(read.table("design.txt"))
p <- function(values, ...) eBayes(lmFit(values, design), ...)$p.value[, ncol(design)]

table <- list()
if (arguments[2] == "counts") {
  counts <- calcNormFactors(DGEList(y))
  table$voom <- p(voom(counts, design))
  y <- cpm(counts, log = TRUE)
}
table$limma <- p(y)
table$`limma-trend` <- p(y, trend = TRUE)
write.csv(data.frame(table, check.names = FALSE), "p.csv", row.names = FALSE)
