"""A lane's files as values: trees, their contents, and the rules for paths and secrets."""
