"""ERNIE-GEN: an ERNIE that writes each token into a [MASK] which follows the text so far."""
