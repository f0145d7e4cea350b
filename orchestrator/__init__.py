"""Many lanes."""
