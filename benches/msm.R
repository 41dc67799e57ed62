# Prints the -2 log-likelihood and the best CPU seconds of one fit with standard errors.
# Arguments: a CSV file, and R code that fits the data frame d.
suppressMessages(library(msm))
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1])
call <- parse(text = arguments[2])
times <- c()
while (length(times) < 3 && sum(times) < 5) {
  times <- c(times, sum(system.time(fit <- suppressWarnings(eval(call)))[1:2]))
}
cat(fit$minus2loglik, min(times), format(packageVersion("msm")))
