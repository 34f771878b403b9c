"""`optlab.sweep`: a run at every combination of some settings."""
