"""`optlab.race`: equal tuning, fresh seeds, and a judge that allows for the noise."""
