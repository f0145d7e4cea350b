"""The append-only log, its typed operations (ops), and the values that they carry."""

from oplog.blobs import Blobs
from oplog.changes import Change, Entry, Mode, NetChanges, Splice, spliced
from oplog.errors import CorruptLog, PiError, StorageError, UserError
from oplog.history import History
from oplog.ids import content_id, lane_id, op_id
from oplog.messages import Message, Preamble, Prompt, Reply, ToolCall, ToolResult, ToolSpec, Usage
from oplog.ops import Conflict, Op, Snapshot
from oplog.plans import LaneSpec, Plan
from oplog.reader import Reader
from oplog.settings import Sandbox, Settings
from oplog.store import Store
from oplog.values import Value, storable

__all__ = [
    "Blobs",
    "Change",
    "Conflict",
    "CorruptLog",
    "Entry",
    "History",
    "LaneSpec",
    "Message",
    "Mode",
    "NetChanges",
    "Op",
    "PiError",
    "Plan",
    "Preamble",
    "Prompt",
    "Reader",
    "Reply",
    "Sandbox",
    "Settings",
    "Snapshot",
    "Splice",
    "StorageError",
    "Store",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Usage",
    "UserError",
    "Value",
    "content_id",
    "lane_id",
    "op_id",
    "spliced",
    "storable",
]
