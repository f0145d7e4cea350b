"""A result as a new branch on HEAD: one commit for each lane, holding only that lane's changes."""

from orchestrator.delivery.branch.writer import Branch, check_branch_name

__all__ = ["Branch", "check_branch_name"]
