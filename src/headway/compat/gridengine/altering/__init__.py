"""Changing a job after its submission."""
