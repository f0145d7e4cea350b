"""Finding what merges cleanly and is still wrong: one lane removes a name that another starts to use."""

from lanes.merge.names.watch import NameWatch

__all__ = ["NameWatch"]
