"""The journal, its two stores, and the stream processor that writes it."""
