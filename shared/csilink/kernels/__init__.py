"""How inner loops are compiled and kept, and SIMD values for them."""
