"""Everything that a step may need beyond the rule, one feature a layer.

A layer is a function `(inner, call) -> result`. It changes the call, hands it to the step inside
it, and changes what comes back. `stack` puts them together.
"""
