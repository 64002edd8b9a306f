"""What scontrol shows and changes, apart from jobs and nodes."""
