"""`optlab.explore`: optimizers on a landscape, with sliders."""
