# Point estimates for the toenail model: Rscript chart.R FILE
# Prints each peer's name, its seconds, the coefficients and the sd.
suppressWarnings(suppressMessages({
  library(lme4)
  library(glmmTMB)
}))
data <- read.csv(commandArgs(trailingOnly = TRUE)[1])
formula <- outcome ~ treatment * time + (1 | patientID)
from_lme4 <- function(nodes) {
  fit <- glmer(formula, data, binomial, nAGQ = nodes)
  c(fixef(fit), getME(fit, "theta"))
}
fits <- list(
  "lme4" = function() from_lme4(1),
  "lme4, 25 nodes" = function() from_lme4(25),
  "glmmTMB" = function() {
    fit <- glmmTMB(formula, data, binomial)
    c(fixef(fit)$cond, exp(getME(fit, "theta")))
  }
)
for (name in names(fits)) {
  estimates <- suppressWarnings(fits[[name]]())
  cat(name, min(replicate(3, system.time(suppressWarnings(fits[[name]]()))[["elapsed"]])), estimates, sep = ";")
  cat("\n")
}
