"""What sacctmgr works on: accounts are projects, and QOS are service classes."""
