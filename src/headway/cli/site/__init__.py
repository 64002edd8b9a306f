"""Commands about projects, service classes, budgets, reports and the audit trail."""
