"""What a pool knows: the facts that folding rebuilds, and the indexes kept over them."""
