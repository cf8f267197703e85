"""Score codecs, and users' own precoders, side by side on the same channels."""
