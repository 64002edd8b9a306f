"""What scontrol shows and changes."""
