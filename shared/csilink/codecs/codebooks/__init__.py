"""The 5G codebooks of TS 38.214, an adapted one for single polarisations, and one beam."""
