"""`optlab.watch`: instruments for a training loop that is the reader's own.

`hooks`, `trainers` and `pure` take readings. `record` keeps them in a `history`, and has `spikes`,
`growth` and `stalls` look through them for `findings`. `dashboard` shows it while the loop runs.
"""
