"""The dashboard, the REST API and the metrics: a client that passes on each caller's token."""
