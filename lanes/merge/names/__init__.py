"""This package finds clean merges that are wrong: one lane removes a name that another starts to use."""

from lanes.merge.names.checker import RemovedNameChecker
