channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - r-base
  - r-leaps
  - r-mass
  - r-mumin
  - r-robust
  - r-robustbase
  - rpy2
  - r-broom
  - r-modeldata
  - r-reticulate
  - r-robusthd
  - r-sandwich
  - r-testthat
