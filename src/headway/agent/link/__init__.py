"""The agent's connection to the controller: joining, dialling, sessions and relayed calls."""
