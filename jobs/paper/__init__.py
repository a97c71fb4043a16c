"""The experiments of the 2008 paper."""
