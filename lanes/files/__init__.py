"""This package holds a lane's files as immutable trees, with their contents and the rules for paths and secrets."""

from lanes.files.contents import Contents
from lanes.files.diff import patch
from lanes.files.disk import FILE_BYTES_MAX, TooLarge, read_file
from lanes.files.globs import Globs
from lanes.files.redaction import PLACEHOLDER, Redactor, gains_placeholder, placeholder_objection
from lanes.files.refusal import Refusal
from lanes.files.secrets import SecretFiles
from lanes.files.text import TextView
from lanes.files.tree import Base, File, Listing, Tree, is_binary, is_git_directory, parents
