"""Which hosts a job gets. Each host selection is one file, named in `registry`."""
