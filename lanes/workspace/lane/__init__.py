"""These modules hold what a lane needs in either back end: a directory, a shell and change detection."""
