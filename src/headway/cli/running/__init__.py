"""Commands that reach into a running job."""
