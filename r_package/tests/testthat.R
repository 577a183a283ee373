library(testthat)
library(gpformula)

test_check("gpformula")
