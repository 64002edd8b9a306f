"""What happens to nodes and reservations. `states` has the table."""
