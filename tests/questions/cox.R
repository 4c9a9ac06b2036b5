# The survival package's score test of each feature, given the other columns of the sheet.
library(survival)
setwd(commandArgs(trailingOnly = TRUE)[1])
values <- as.matrix(read.csv("data.csv", row.names = 1))
samples <- read.csv("samples.csv", row.names = 1)
outcome <- Surv(samples$time, samples$status)
others <- model.matrix(~ . - time - status, samples)[, -1, drop = FALSE]
start <- if (ncol(others)) coef(coxph(outcome ~ others))
fit <- function(y) {
  score <- coxph(outcome ~ cbind(others, y), init = c(start, 0), iter.max = 0)$score
  estimate <- tail(coef(coxph(outcome ~ cbind(others, y))), 1)
  c(pvalue = pchisq(score, 1, lower.tail = FALSE), estimate = unname(estimate))
}
write.csv(t(apply(values, 1, fit)), "fits.csv")
