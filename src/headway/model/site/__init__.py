"""Records of a site with projects: periods, spending, and changes made by commands."""
