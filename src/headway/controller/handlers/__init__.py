"""One function for each request. `table` says who may make it."""
