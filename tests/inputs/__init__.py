"""Inputs that the tests of a family of rules share with its dialects' tests and its recorders."""
