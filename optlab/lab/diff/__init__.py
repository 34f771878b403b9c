"""`optlab.diff`: where two optimizers part, and why."""
