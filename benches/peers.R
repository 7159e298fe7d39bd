# Times lme4 or glmmTMB on one model: Rscript peers.R FILE FORMULA FAMILY PEER REPEATS
# Prints the least time in seconds, for a point estimate in a warm process.
suppressWarnings(suppressMessages({
  library(lme4)
  library(glmmTMB)
}))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
formula <- as.formula(arguments[2])
family <- arguments[3]

fits <- list(
  lme4 = function(data) switch(family,
    gaussian = lmer(formula, data),
    negative_binomial = glmer.nb(formula, data),
    glmer(formula, data, family = family)
  ),
  glmmTMB = function(data) glmmTMB(formula, data, family = if (family == "negative_binomial") nbinom2 else family)
)
seconds <- function(fit, data) {
  began <- Sys.time()
  suppressWarnings(suppressMessages(fit(data)))
  as.numeric(Sys.time() - began, units = "secs")
}
fit <- fits[[arguments[4]]]
invisible(try(seconds(fit, head(data, 5000)), silent = TRUE))
cat(min(replicate(as.integer(arguments[5]), seconds(fit, data))))
