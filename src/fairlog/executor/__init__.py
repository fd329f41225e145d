"""Carries out decisions: a core that speaks to the service, and a runner of local processes."""
