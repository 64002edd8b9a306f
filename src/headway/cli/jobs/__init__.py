"""Commands that run, follow and change jobs."""
