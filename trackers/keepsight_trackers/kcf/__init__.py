"""Kernelized correlation filters (Henriques et al., 2015), and their robust losses (Sui et al., ECCV 2016)."""
