"""Jobs and nodes as clients see them."""
