"""This package merges files and trees three ways. A conflict is returned as a result, never raised."""
