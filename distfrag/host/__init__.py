"""The machine that a process runs on: its allowance of cores and memory, and its threads."""
