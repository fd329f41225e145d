"""Logs of jobs, as CSV or in the Standard Workload Format, to a script's cues."""
