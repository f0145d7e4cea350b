"""Checking, cleaning and importing stored sessions."""
