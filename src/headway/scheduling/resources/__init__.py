"""What the nodes have, what a job takes, and who holds what until when."""
