"""Language models, reached over HTTP."""

from lanes.models.interface import Failure, Model, Request, Response
from lanes.models.providers import check_model
from lanes.models.remote import open_models
from lanes.models.retries import Patience

__all__ = ["Failure", "Model", "Patience", "Request", "Response", "check_model", "open_models"]
