"""Who is next within a queue. Each order is one file, named in `registry`."""
