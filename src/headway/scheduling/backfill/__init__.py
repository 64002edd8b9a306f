"""Who may pass a blocked job. Each rule is one file, named in `registry`."""
