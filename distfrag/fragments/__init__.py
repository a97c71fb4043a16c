"""Candidates, correlation, thresholds and selection: functions on NumPy arrays."""
