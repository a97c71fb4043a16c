"""Find, decode, normalise and split the user's images."""
