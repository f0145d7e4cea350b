"""This package imports a session that the TypeScript Pi wrote."""
