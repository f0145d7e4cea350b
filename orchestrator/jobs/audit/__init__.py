"""Read-only lanes over a whole repository, with measured coverage and anchored findings."""
