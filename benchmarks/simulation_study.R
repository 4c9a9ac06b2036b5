# The t-test study in SimDesign. Prints its replicates per second, and the two sizes.
#   Rscript simulation_study.R REPLICATES CORES
suppressMessages(library(SimDesign))
given <- as.integer(commandArgs(TRUE))

generate <- function(condition, fixed_objects) {
  list(a = rnorm(condition$n, sd = condition$ratio), b = rnorm(2 * condition$n))
}
analyse <- function(condition, dat, fixed_objects) {
  c(welch = t.test(dat$a, dat$b)$p.value, pooled = t.test(dat$a, dat$b, var.equal = TRUE)$p.value)
}
summarise <- function(condition, results, fixed_objects) EDR(results, alpha = 0.05)

setwd(tempdir())
found <- runSimulation(
  createDesign(n = 20, ratio = 2), given[1], generate, analyse, summarise,
  parallel = given[2] > 1, ncores = given[2], save = FALSE, store_results = FALSE, verbose = FALSE
)
cat(given[1] / as.numeric(found$SIM_TIME), found$welch, found$pooled, "\n")
