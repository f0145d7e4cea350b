"""The append-only log, its typed operations (ops), and the values that they carry."""

from oplog.audits import Audit, AuditOutputs, Excerpt, Finding, Ruling, Severity
from oplog.blobs import Blobs
from oplog.changes import Change, Entry, Mode, NetChanges, Splice, spliced
from oplog.disk import writing_to
from oplog.errors import CorruptLog, PiError, StorageError, UserError
from oplog.history import History
from oplog.ids import content_id, lane_id, op_id
from oplog.messages import Message, Preamble, Prompt, Reply, ToolCall, ToolResult, ToolSpec, Usage
from oplog.ops import Conflict, Op, Snapshot
from oplog.plans import LaneSpec, Plan, Step, SweepScope
from oplog.providers import CacheKind, ModelSpec, Price, ProtocolName, ProviderSpec, RequestOptions
from oplog.reader import Reader
from oplog.settings import MergeRule, Regenerate, Sandbox, Settings
from oplog.store import Store
from oplog.values import OsText, Text, Value, map_strings, storable
from oplog.words import clipped, counted, exit_status, listed, nearest, one_line
