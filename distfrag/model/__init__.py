"""A trained model and inference with it: functions on NumPy arrays."""
