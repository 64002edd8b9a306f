"""The state machine: an event in, changed records and effects out. It does no I/O."""
