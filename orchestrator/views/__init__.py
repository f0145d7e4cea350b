"""Reads of the log, put into words."""

from orchestrator.views.program import with_program_name
from orchestrator.views.result import LaneResult, Result, Undone
from orchestrator.views.summary import cost, diffstat, missing, next_step, price, summarize, tally
from orchestrator.views.text import Style, Styled, safe, table
from orchestrator.views.transcript import call_in_brief, describe_op
