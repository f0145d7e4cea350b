"""Reading the TypeScript Pi's `models.json`. Its files are never written."""
