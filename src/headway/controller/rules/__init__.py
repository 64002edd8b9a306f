"""The site's submit rule: a Python function that runs in processes of its own."""
