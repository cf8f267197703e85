"""Streams: code each report against what the BS already has, as video does."""
