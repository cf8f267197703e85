"""The one entropy coder of sparse coefficients, and the search that chooses them."""
