"""These modules start a command's process and collect its output."""
