# Fits per second of one method, with one process per core:
#   Rscript replicates.R METHOD COUNTS.csv CORES FITS_PER_CORE QUESTION THRESHOLD SIZES...
# QUESTION is joint, threshold, or contrast: each group against the first, from one fit.
arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
counts <- as.matrix(read.csv(arguments[2], row.names = 1))
cores <- as.integer(arguments[3])
fits <- cores * as.integer(arguments[4])
question <- arguments[5]
threshold <- as.numeric(arguments[6])
suppressMessages(library(if (method == "deseq2") "DESeq2" else "edgeR", character.only = TRUE))

sizes <- as.integer(arguments[-(1:6)])
group <- factor(rep(letters[seq_along(sizes)], sizes))
design <- model.matrix(~group)
tested <- seq_along(sizes)[-1]
test <- switch(method,
  voom = function(y) {
    fit <- lmFit(voom(calcNormFactors(DGEList(y)), design), design)
    switch(question,
      joint = eBayes(fit[, tested])$F.p.value,
      threshold = treat(fit, lfc = threshold)$p.value[, 2],
      contrast = eBayes(fit)$p.value[, tested]
    )
  },
  edger = function(y) {
    fit <- glmQLFit(estimateDisp(calcNormFactors(DGEList(y)), design), design)
    switch(question,
      joint = glmQLFTest(fit, tested)$table$PValue,
      threshold = glmTreat(fit, lfc = threshold, null = "worst.case")$table$PValue,
      contrast = sapply(tested, function(at) glmQLFTest(fit, at)$table$PValue)
    )
  },
  deseq2 = function(y) {
    data <- DESeqDataSetFromMatrix(y, data.frame(group), ~group)
    if (question == "joint") {
      return(results(DESeq(data, "LRT", reduced = ~1, quiet = TRUE), alpha = 0.05)$pvalue)
    }
    fit <- DESeq(data, quiet = TRUE)
    sapply(resultsNames(fit)[tested], function(name) {
      results(fit, name = name, lfcThreshold = threshold, alpha = 0.05)$pvalue
    })
  }
)

invisible(test(head(counts[rowSums(counts) > 0, ], 500)))
seconds <- system.time(
  found <- parallel::mclapply(seq_len(fits), function(i) {
    sum(p.adjust(test(counts), "BH") <= 0.05, na.rm = TRUE)
  }, mc.cores = cores)
)[["elapsed"]]
stopifnot(is.numeric(unlist(found)))
cat(fits / seconds)
