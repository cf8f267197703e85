"""A second decoder, written from docs/format*.md and the clauses of 3GPP that they cite.

It reads legal reports, and leaves refusing others to csilink.
"""
