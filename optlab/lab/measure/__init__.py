"""The instruments behind `optlab.measure`."""
