"""Python calls: kept in the store, and handed to workers that are ordinary jobs."""
