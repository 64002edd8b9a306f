"""Where the controller keeps its state: rows, never a log to replay."""
