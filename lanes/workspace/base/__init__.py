"""These modules prepare the files that all of a job's lanes start from."""
