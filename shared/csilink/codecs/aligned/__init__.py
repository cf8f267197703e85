"""The retired beam-aligned models, which still encode and decode."""
