"""A small network that several optimizers train in the page, side by side."""
