"""The daemon that drives the state machine from sockets, and commits before it answers."""
