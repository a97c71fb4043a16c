"""Stage order, fingerprints, resuming and the resource plan."""
