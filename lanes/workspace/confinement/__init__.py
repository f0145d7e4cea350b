"""These modules decide what a command may access, and enforce that on each system."""
