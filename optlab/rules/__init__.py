"""The maths, one family a file. Importing this package registers every rule.

In the equations, η is `lr`, λ is `weight_decay`, and t counts steps from 1.
"""

import importlib
import pkgutil

from optlab.core.builtin import builtin
from optlab.core.registry import RULES

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
# A reader may register more rules later, but those are not ours.
for _rule in RULES.values():
    builtin(_rule)
