"""The index of all jobs, with which searches and reports do not have to read them."""
