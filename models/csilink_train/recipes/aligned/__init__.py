"""The csilink models, in three stages: the basis, the autoencoder and the coder."""
