"""A seeded simulation of faults. docs/operators/reliability.md says what is real in it."""
