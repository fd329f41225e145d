"""Questions that a journal answers after the fact."""
