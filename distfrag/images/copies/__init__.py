"""Near-copies: how alike two pictures are, the search for such pairs, and their groups."""
