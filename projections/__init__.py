"""Views made from the journal, and the stores that keep them."""
