"""`read`, `write` and `edit`. They work on the lane's tree in process, and need no directory."""

import re
from itertools import pairwise

from pydantic import Field, NonNegativeInt, PositiveInt

from lanes.agent.state import LaneState
from lanes.files.redaction import PLACEHOLDER, gains_placeholder, placeholder_objection
from lanes.files.refusal import Refusal
from lanes.files.text import BOM, TextView, closest_passage, plain
from lanes.files.tree import File, Tree, is_binary
from lanes.runtime import Runtime
from lanes.tools.paging import page
from lanes.tools.paths import LaneFiles
from lanes.tools.skills import read_user_skill
from lanes.tools.tool import Arguments, Outcome, Signature, Tool
from oplog import Entry, content_id

_SAVED_OUTPUT = re.compile(r"output:([0-9a-f]{40})")


class Read(Arguments):
    path: str
    offset: NonNegativeInt | None = Field(None, description="First line, from 1")
    limit: PositiveInt | None = None


class Write(Arguments):
    path: str
    content: str


class Replacement(Arguments):
    old: str = Field(alias="oldText")
    new: str = Field(alias="newText")


class EditArguments(Arguments):
    path: str
    edits: list[Replacement] = Field(min_length=1)


async def read(runtime: Runtime, lane: LaneState, arguments: Read) -> Outcome:
    saved = _SAVED_OUTPUT.fullmatch(arguments.path)
    if saved and (output := runtime.contents.blobs.get(saved[1])):
        return Outcome(page(output.decode(errors="replace"), arguments.offset, arguments.limit))
    if not runtime.ignored.secrets.hides(arguments.path) and (skill := read_user_skill(arguments.path)):
        return Outcome(page(runtime.redact(TextView(skill).text), arguments.offset, arguments.limit))
    files = LaneFiles(runtime, lane.tree)
    path = files.resolve(arguments.path)
    if not path or lane.tree.is_directory(path):
        text = _directory_listing(lane.tree, path) or "[The directory is empty.]"
    elif not (text := TextView(_text_file(files, path).content).text):
        return Outcome("[The file is empty.]", output_length=0)
    # Before paging, which could cut a key from the line that gives it away.
    return Outcome(page(runtime.redact(text), arguments.offset, arguments.limit))


async def write(runtime: Runtime, lane: LaneState, arguments: Write) -> Outcome:
    files, path = writable(runtime, lane, arguments.path)
    if old := files.get(path):
        kept = TextView(b"" if is_binary(old.content) else old.content)
        new = File(old.mode, kept.rewritten(arguments.content))
    else:
        files.make_room_for(path)
        new = File("file", arguments.content.encode())
    if gains_placeholder(old.content if old else b"", new.content):
        raise Refusal(placeholder_objection(path))
    before = await entry_of(files, path, old) if old else None
    changes = await runtime.contents.store({path: (before, new)})
    return Outcome(f"Wrote {path}." if changes else f"{path} already had this content.", changes)


async def edit(runtime: Runtime, lane: LaneState, arguments: EditArguments) -> Outcome:
    files, path = writable(runtime, lane, arguments.path)
    file = _text_file(files, path)
    view = TextView(file.content)
    for each in arguments.edits:
        if gains_placeholder(each.old.encode(), each.new.encode()) or (
            PLACEHOLDER in each.old and PLACEHOLDER not in view.text
        ):
            raise Refusal(placeholder_objection(path))
    several = len(arguments.edits) > 1
    spans = sorted(
        (
            *_locate(
                runtime, view, plain(each.old), f"edits[{index}].oldText" if several else "oldText", path
            ),
            plain(each.new),
        )
        for index, each in enumerate(arguments.edits)
    )
    if any(end > start for (_, end, _), (start, _, _) in pairwise(spans)):
        raise Refusal("Two of the edits overlap, so nothing was changed. Make them one.")
    splices = tuple(splice for span in spans for splice in view.replace(*span))
    if not splices:
        raise Refusal("newText is the same as oldText, so nothing was changed.")
    return Outcome(
        f"Edited {path}.", (runtime.contents.edited(path, await entry_of(files, path, file), splices),)
    )


def _locate(runtime: Runtime, view: TextView, old: str, label: str, path: str) -> tuple[int, int]:
    old = old if old in view.text else old.removeprefix(BOM)
    if not old:
        raise Refusal(f"{label} is empty. Give the text to replace, or use write.")
    start = view.text.find(old)
    if start < 0:
        raise Refusal(
            f"{label} was not found in {path}, so nothing was changed. {closest_passage(runtime.redact(view.text), old)}"
        )
    if (again := view.text.find(old, start + 1)) >= 0:
        first, second = (view.text.count("\n", 0, place) + 1 for place in (start, again))
        raise Refusal(
            f"{label} matches {max(2, view.text.count(old))} times in {path}, first at lines {first} and {second}, "
            "so nothing was changed. Include more of the text around it."
        )
    return start, start + len(old)


def writable(runtime: Runtime, lane: LaneState, given: str) -> tuple[LaneFiles, str]:
    files = LaneFiles(runtime, lane.tree)
    path = files.resolve(given)
    if objection := runtime.objection(lane, path):
        raise Refusal(objection)
    return files, path


def _text_file(files: LaneFiles, path: str) -> File:
    file = files.get(path)
    if file is None:
        raise Refusal(f"{path} is a directory." if files.is_directory(path) else f"There is no file {path}.")
    if is_binary(file.content):
        raise Refusal(f"{path} is a binary file of {len(file.content)} bytes. Use bash on it.")
    return file


async def entry_of(files: LaneFiles, path: str, file: File) -> Entry:
    if entry := files.tree.get(path):
        return entry
    # An ignored file is in no snapshot, and the log must be able to rebuild what was edited.
    await files.runtime.contents.keep(file.content)
    return Entry(file.mode, content_id(file.content))


def _directory_listing(tree: Tree, directory: str) -> str:
    prefix = f"{directory}/" if directory else ""
    below = (path.removeprefix(prefix) for path in tree.listing() if path.startswith(prefix))
    return "\n".join(sorted({"".join(path.partition("/")[:2]) for path in below}))


READ = Tool(Signature("read", "Read a text file, or list a directory.", Read), read)
WRITE = Tool(Signature("write", "Create a file, or replace all of it.", Write), write)
EDIT = Tool(
    Signature(
        "edit", "Replace text in a file. Each oldText must match the original exactly once.", EditArguments
    ),
    edit,
)
