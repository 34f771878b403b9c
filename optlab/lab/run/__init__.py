"""`optlab.run`: one optimizer on one problem."""
