"""The running processes: their wiring, health, metrics and logs."""
