"""Finding the jobs that went wrong, and mending them."""
