"""From noisy estimates of a channel to what it is, and what it will be."""
