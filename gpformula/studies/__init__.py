"""Selections repeated many times: the bootstrap, simulations and the paper."""
