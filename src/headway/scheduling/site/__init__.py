"""Service classes, projects and budgets: who may use them, and the gates that jobs pass."""
