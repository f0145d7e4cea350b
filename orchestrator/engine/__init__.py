"""Running a job of any kind: its rounds, checks, spending and permissions."""
