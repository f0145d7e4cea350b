"""This package calls language models over HTTP."""

from lanes.models.facts import ModelFacts, facts_of
from lanes.models.interface import Failure, Model, Request, Response
from lanes.models.providers import check_model
from lanes.models.remote import body_of, open_models
from lanes.models.retries import RetryPolicy
from lanes.models.tokens import tokens_in
