"""Merging the work of many lanes into one tree."""
