"""Accuracy and speed, each beside its peers."""
