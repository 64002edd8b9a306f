"""Who runs next, and where. Touches no clock, socket, file or random source."""
