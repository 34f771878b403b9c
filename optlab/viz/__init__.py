"""Widgets whose maths runs in the browser."""
