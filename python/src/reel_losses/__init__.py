"""Reel's CTC, RNN-T and TDT losses. Import `reel_losses.torch`, `.jax` or `.transformers`."""

from ._native import Error, check

__all__ = ["Error", "check"]
