"""From the controller's views to Grid Engine's tables, records and XML."""
