"""Carry a run out of optax, and back into it."""
