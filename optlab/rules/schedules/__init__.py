"""The named schedules. In their formulas, s is the step, from 0."""
