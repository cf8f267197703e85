"""From channel matrices to what a codec sees of them."""
