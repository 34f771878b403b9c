"""Drawing with matplotlib. It is given arrays, so that the results in `lab` can call it."""
