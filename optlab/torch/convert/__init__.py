"""Carry a run out of torch.optim, and back into it."""
