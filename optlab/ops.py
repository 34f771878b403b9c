"""Array functions for rules, schedules and landscapes.

Each takes numpy, torch or JAX arrays or plain numbers, and translates to the browser.
"""

from optlab.arrays.linalg import eigenbasis as eigenbasis
from optlab.arrays.linalg import eigh as eigh
from optlab.arrays.linalg import eye as eye
from optlab.arrays.linalg import moveaxis as moveaxis
from optlab.arrays.linalg import ones as ones
from optlab.arrays.linalg import reshape as reshape
from optlab.arrays.linalg import solve as solve
from optlab.arrays.linalg import transpose as transpose
from optlab.arrays.linalg import triu as triu
from optlab.arrays.ops import abs as abs
from optlab.arrays.ops import clip as clip
from optlab.arrays.ops import cos as cos
from optlab.arrays.ops import dot as dot
from optlab.arrays.ops import exp as exp
from optlab.arrays.ops import floor as floor
from optlab.arrays.ops import isfinite as isfinite
from optlab.arrays.ops import log as log
from optlab.arrays.ops import max as max
from optlab.arrays.ops import maximum as maximum
from optlab.arrays.ops import mean as mean
from optlab.arrays.ops import min as min
from optlab.arrays.ops import minimum as minimum
from optlab.arrays.ops import norm as norm
from optlab.arrays.ops import ones_like as ones_like
from optlab.arrays.ops import power as power
from optlab.arrays.ops import ratio as ratio
from optlab.arrays.ops import repeat as repeat
from optlab.arrays.ops import rms as rms
from optlab.arrays.ops import sign as sign
from optlab.arrays.ops import sin as sin
from optlab.arrays.ops import sqrt as sqrt
from optlab.arrays.ops import stack as stack
from optlab.arrays.ops import sum as sum
from optlab.arrays.ops import tanh as tanh
from optlab.arrays.ops import when as when
from optlab.arrays.ops import where as where
from optlab.arrays.ops import zeros_like as zeros_like
from optlab.arrays.rounding import rounded as rounded
