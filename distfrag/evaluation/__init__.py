"""Measures of how well classes are told apart: functions on NumPy arrays."""
