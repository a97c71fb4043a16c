"""Read image files: their formats, orientation and depth."""
