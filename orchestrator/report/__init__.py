"""A report shows a session as one HTML file that needs no network."""

from orchestrator.report.build import build
from orchestrator.report.full_record import FullRecord
from orchestrator.report.model import Report
from orchestrator.report.page import as_json, render, save
