"""Three-way merges. A conflict is a result, not an error."""
