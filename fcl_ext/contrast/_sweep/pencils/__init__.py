"""Pairs of covariances, in the three representations that a plan chooses among."""
