"""Files as people have them, to manifests and events."""
