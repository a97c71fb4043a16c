"""One module for each kind of place where tasks run."""
