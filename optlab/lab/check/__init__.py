"""`optlab.check`: one battery of tests for any rule."""
