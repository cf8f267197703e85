"""The BS service: reports in, precoders out."""
