# Score tests of every gene per second, with one process per core:
#   Rscript cox.R coxph|coxph.fit LOGS.csv SAMPLES.csv CORES
arguments <- commandArgs(trailingOnly = TRUE)
library(survival)
logs <- as.matrix(read.csv(arguments[2], row.names = 1))
outcome <- with(read.csv(arguments[3]), Surv(time, status))
cores <- as.integer(arguments[4])
control <- coxph.control(iter.max = 0)
score <- switch(arguments[1],
  coxph = function(y) coxph(outcome ~ y, control = control)$score,
  coxph.fit = function(y) {
    coxph.fit(cbind(y), outcome, NULL, NULL, 0, control, NULL, "efron", NULL, resid = FALSE)$score
  }
)

invisible(apply(head(logs, 50), 1, score))
genes <- split(seq_len(nrow(logs)), seq_len(nrow(logs)) %% cores)
seconds <- system.time(
  found <- parallel::mclapply(genes, function(some) apply(logs[some, ], 1, score), mc.cores = cores)
)[["elapsed"]]
stopifnot(is.numeric(unlist(found)), length(unlist(found)) == nrow(logs))
cat(1 / seconds)
