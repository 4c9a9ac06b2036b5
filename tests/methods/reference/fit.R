# Rscript fit.R METHOD COUNTS MODEL OUT: the R package's result, with its defaults.
# MODEL holds the columns of the model matrix without the intercept; the tested one is last.
arguments <- commandArgs(TRUE)
counts <- as.matrix(read.csv(arguments[2]))
columns <- read.csv(arguments[3])
formula <- reformulate(names(columns))
if (arguments[1] == "deseq2") {
  suppressMessages(library(DESeq2))
  columns[] <- lapply(columns, function(column) if (all(column %in% 0:1)) factor(column) else column)
  data <- suppressMessages(DESeqDataSetFromMatrix(counts, columns, formula))
  sizes <- if (all(rowSums(counts == 0) > 0)) "poscounts" else "ratio"
  found <- results(DESeq(data, sfType = sizes, quiet = TRUE), alpha = 0.05)
  table <- data.frame(estimate = found$log2FoldChange, pvalue = found$pvalue, padj = found$padj)
  version <- paste("DESeq2", packageVersion("DESeq2"))
} else {
  suppressMessages(library(edgeR))
  design <- model.matrix(formula, columns)
  data <- estimateDisp(calcNormFactors(DGEList(counts)), design)
  found <- topTags(glmQLFTest(glmQLFit(data, design)), n = Inf, sort.by = "none")$table
  table <- data.frame(estimate = found$logFC, pvalue = found$PValue, padj = found$FDR)
  version <- paste("edgeR", packageVersion("edgeR"))
}
out <- file(arguments[4], "w")
writeLines(paste("#", version), out)
write.csv(signif(table, 5), out, row.names = FALSE)
close(out)
