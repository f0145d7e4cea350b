"""The record: typed operations in an append-only log, and the values that they carry."""

from oplog.changes import Change, Entry, Mode, Splice, spliced
from oplog.errors import CorruptLog, PiError, StorageError, UserError
from oplog.history import History
from oplog.ids import content_id, lane_id, op_id, session_id
from oplog.messages import Message, Preamble, Prompt, Reply, ToolCall, ToolResult, ToolSpec, Usage
from oplog.plans import LaneSpec, Plan
from oplog.settings import Sandbox, Settings
from oplog.values import Value, storable
from oplog.blobs import Blobs
from oplog.ops import Conflict, Op, Snapshot
