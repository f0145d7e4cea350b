"""Reads of the log, put into words."""
