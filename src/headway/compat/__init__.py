"""Other schedulers' commands and files, translated to and from Headway's own.

The commands are called in loops, so they import the standard library alone, and little of it.
"""
