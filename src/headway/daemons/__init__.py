"""Starting and stopping the daemons of a home on this host, for commands and for clients."""
