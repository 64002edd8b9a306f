"""`headway.Executor`, and the worker that runs its calls."""
