"""The way into a running cluster."""
