"""Importing a session that the TypeScript Pi wrote."""
