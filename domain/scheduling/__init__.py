"""The settle: who is admitted, who is preempted, and where pods go."""
