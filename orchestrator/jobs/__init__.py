"""The kinds of job, and the ways to start or continue one."""
