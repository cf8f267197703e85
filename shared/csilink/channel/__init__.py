"""From channel matrices to what a codec sees of them, and how close a precoder comes."""
