"""This package builds and validates plans, and reads and writes them as PLAN.md."""

from orchestrator.plan.batches import expand_files, takes_files
from orchestrator.plan.check_files import is_configuration, scripts_of
from orchestrator.plan.each import plan_each
from orchestrator.plan.graph import LANES_MAX, Graph, PlanError
from orchestrator.plan.imports import import_graph
from orchestrator.plan.mentions import mentioned
from orchestrator.plan.overview import repo_map
from orchestrator.plan.parse import PlanFile, parse_plan
from orchestrator.plan.render import render_plan
