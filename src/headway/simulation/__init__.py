"""Replay a trace through the state machine that schedules live jobs."""
