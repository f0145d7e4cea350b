"""This package reads the user's repository and takes snapshots of it."""
