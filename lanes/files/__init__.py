"""This package holds a lane's files as immutable trees, with their contents and the rules for paths and secrets."""
