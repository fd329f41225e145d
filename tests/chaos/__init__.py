"""Faults at seeded random moments under steady load, with the promises checked after each."""
