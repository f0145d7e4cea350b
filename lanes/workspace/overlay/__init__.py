"""The overlay back end mounts a lane's changes over the shared base, with bubblewrap on Linux."""
