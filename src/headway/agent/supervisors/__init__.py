"""The agent's side of its supervisors: starting them, giving them work, cleaning up after them."""
