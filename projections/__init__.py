"""Views of the journal, and the stores that keep them."""
