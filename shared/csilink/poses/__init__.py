"""Poses: reversible ways to put a sample in standard form."""
