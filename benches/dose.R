# Times drc on every assay in a file: Rscript dose.R FILE
# Prints the seconds that drm and ED take in a warm process, with the assays already split.
suppressWarnings(suppressMessages(library(drc)))
data <- read.csv(commandArgs(trailingOnly = TRUE)[1])
assays <- split(data, data$assay)

estimate <- function(rows) try(silent = TRUE, suppressWarnings({
  model <- drm(dead / total ~ dose, weights = total, data = rows, fct = LL.2(), type = "binomial")
  ED(model, c(50, 90), interval = "delta", display = FALSE)
}))
for (rows in head(assays, 20)) estimate(rows)
cat(system.time(for (rows in assays) estimate(rows))[["elapsed"]], "\n")
