"""What travels between clients, the controller and agents."""
