"""Putting a job's result into the user's files or branches."""
