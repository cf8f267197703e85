"""Train the universal model: its basis, then its generated context model and post-filter."""
