"""Instruments for a model or a landscape: its curvature, its noise, its rates and its surface."""

from optlab.lab.measure.curvature import sharpness as sharpness
from optlab.lab.measure.curvature import spectrum as spectrum
from optlab.lab.measure.noise import noise_scale as noise_scale
from optlab.lab.measure.rates import range_test as range_test
from optlab.lab.measure.surface import surface as surface
