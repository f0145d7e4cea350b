"""An audit's findings and coverage, read from the log and written as reports."""
