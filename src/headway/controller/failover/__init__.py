"""Several controllers on one PostgreSQL store: one leads, and the others stand by."""
