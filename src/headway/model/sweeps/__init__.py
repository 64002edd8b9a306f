"""Arrays whose tasks each have an item."""
