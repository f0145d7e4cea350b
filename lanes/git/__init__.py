"""The user's repository, and snapshots of it."""
