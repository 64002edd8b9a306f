"""PMIx for a part's ranks, through OpenPMIx's server library. All of it runs as the job's user."""
