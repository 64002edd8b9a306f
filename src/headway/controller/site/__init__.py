"""Running a site: changes by command, the audit trail, reports and filling disks."""
