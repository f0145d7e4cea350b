"""These modules handle files and cache directories for the rest of the workspace."""
