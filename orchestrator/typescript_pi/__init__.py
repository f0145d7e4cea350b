"""What the TypeScript Pi has written: its providers and its sessions. Its files are only ever read."""

from orchestrator.typescript_pi.home import providers, remarks

__all__ = ["providers", "remarks"]
