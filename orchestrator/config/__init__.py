"""The user's settings, and which project files may change them."""
