"""This package reads the TypeScript Pi's `models.json`. That program's files are never written."""
