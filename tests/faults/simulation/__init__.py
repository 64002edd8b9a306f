"""A seeded simulation of faults. docs/reliability.md says what is real in it and what is not."""
