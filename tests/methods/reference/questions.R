# Rscript questions.R COUNTS MODEL TESTED THRESHOLD OUT: each package's p-values for one question.
# MODEL holds the columns of the model matrix without the intercept. Its last TESTED are tested
# together, or the last one against a THRESHOLD above zero.
suppressMessages({
  library(DESeq2)
  library(edgeR)
})
arguments <- commandArgs(TRUE)
counts <- as.matrix(read.csv(arguments[1]))
columns <- read.csv(arguments[2])
count <- as.integer(arguments[3])
threshold <- as.numeric(arguments[4])
design <- model.matrix(~., columns)
tested <- tail(seq_len(ncol(design)), count)

moderated <- function(values, trend = FALSE) {
  fit <- lmFit(values, design)
  if (threshold > 0) return(treat(fit, lfc = threshold, trend = trend)$p.value[, tested])
  topTable(eBayes(fit, trend = trend), tested, number = Inf, sort.by = "none")$P.Value
}
normalised <- calcNormFactors(DGEList(counts))
logs <- cpm(normalised, log = TRUE)
fit <- glmQLFit(estimateDisp(normalised, design), design)
quasi <- if (threshold > 0) glmTreat(fit, lfc = threshold, null = "worst.case") else glmQLFTest(fit, tested)

columns[] <- lapply(columns, function(column) if (all(column %in% 0:1)) factor(column) else column)
data <- suppressMessages(DESeqDataSetFromMatrix(counts, columns, reformulate(names(columns))))
found <- if (threshold > 0) {
  results(DESeq(data, quiet = TRUE), lfcThreshold = threshold, alpha = 0.05)
} else {
  reduced <- reformulate(c("1", head(names(columns), -count)))
  results(DESeq(data, test = "LRT", reduced = reduced, quiet = TRUE), alpha = 0.05)
}

table <- data.frame(
  limma = moderated(logs), `limma-trend` = moderated(logs, TRUE),
  voom = moderated(voom(normalised, design)), edger = quasi$table$PValue,
  deseq2 = found$pvalue, `deseq2 padj` = found$padj, check.names = FALSE
)
out <- file(arguments[5], "w")
packages <- c("limma", "edgeR", "DESeq2")
writeLines(paste("#", toString(paste(packages, sapply(packages, packageDescription, fields = "Version")))), out)
write.csv(signif(table, 5), out, row.names = FALSE)
close(out)
