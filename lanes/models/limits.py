"""These limits end a reply that would not end by itself. Each is several times what any model can produce."""

from lanes.files.nesting import DEPTH_MAX

OUTPUT_BYTES_MAX = 8 << 20
"""This covers text, reasoning and tool arguments together."""
PARTS_MAX = 10_000
"""A part is a tool call, a content block, an output item or a reasoning block."""
PARTS_BYTES_MAX = 16 << 20
EVENTS_MAX = 1_000_000
EVENT_BYTES_MAX = 16 << 20
"""This covers all that comes between two events, so also an endless line and a flood of comments."""
STREAM_BYTES_MAX = 256 << 20
EVENT_DEPTH_MAX = DEPTH_MAX + 16
"""An event may repeat a tool's schema or arguments a few levels down."""
