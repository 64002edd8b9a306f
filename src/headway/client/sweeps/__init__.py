"""From patterns, lists, tables and grids to the items of an array."""
