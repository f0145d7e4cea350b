"""The checkout back end gives a lane a full copy of the shared base, and works on every system."""
