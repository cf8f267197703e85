"""Codecs: the paper's network, the csilink models and the 5G codebooks."""
