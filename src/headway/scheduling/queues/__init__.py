"""The tree of queues, their shares and limits, and the jobs that wait in them."""
