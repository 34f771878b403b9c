"""The rule protocol, the step and its layers, modifiers, schedules and the registry."""
