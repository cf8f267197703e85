"""The csilink models: beam alignment, then an autoencoder or entropy-coded coefficients."""
