"""The types of the dictionaries that clients send and read, for the type checker alone."""
