"""A regular package, so that it is found before the `benchmarks` that marginaleffects installs."""
