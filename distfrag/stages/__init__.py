"""One file a stage: read the store, call the mathematics, write the store."""
