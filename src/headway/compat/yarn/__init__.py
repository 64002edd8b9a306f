"""The allocation file of YARN's Fair Scheduler, fair-scheduler.xml."""
