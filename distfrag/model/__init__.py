"""The trained recogniser: functions on NumPy arrays."""
