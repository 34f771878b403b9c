"""One way to write array code for numpy, torch and JAX, and for trees of their arrays."""
