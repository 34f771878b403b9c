"""What a playground link means by a field that it leaves out, where the slider starts elsewhere.

Links of optlab 0.1.0 hold only the sliders that were moved, so those that they omit keep the values
of that release.
"""

LINK_VALUES: dict[str, dict[str, float]] = {}
"""By optimizer, and then by the slider's label."""
