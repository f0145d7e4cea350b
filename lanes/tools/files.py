"""`read`, `write` and `edit`. They work on the lane's tree in process, and need no directory."""

import re
from itertools import pairwise

from pydantic import Field, NonNegativeInt, PositiveInt

from lanes.files import File, Refusal, Tree, is_binary
from lanes.files.redaction import PLACEHOLDER, Redactor, gains_placeholder, placeholder_objection
from lanes.files.text import BOM, TextView, closest_passage, plain, rewritten, wide_encoding
from lanes.tools.paging import paged
from lanes.tools.paths import LaneFiles
from lanes.tools.skills import read_user_skill
from lanes.tools.tool import Arguments, Outcome, Signature, Tool, ToolContext

_SAVED_OUTPUT = re.compile(r"output:([0-9a-f]{40})")


class ReadArguments(Arguments):
    path: str
    offset: NonNegativeInt | None = Field(None, description="First line, from 1")
    limit: PositiveInt | None = None


class WriteArguments(Arguments):
    path: str
    content: str


class Replacement(Arguments):
    old: str = Field(alias="oldText")
    new: str = Field(alias="newText")


class EditArguments(Arguments):
    path: str
    edits: list[Replacement] = Field(min_length=1)


async def read(context: ToolContext, arguments: ReadArguments) -> Outcome:
    files, access = context.files, context.files.access
    saved = _SAVED_OUTPUT.fullmatch(arguments.path)
    if saved and (output := access.contents.blobs.get(saved[1])):
        return paged(output.decode(errors="replace"), arguments.offset, arguments.limit)
    if not access.ignored.secrets.hides(arguments.path) and (skill := read_user_skill(arguments.path)):
        return paged(access.redact(TextView(skill).text), arguments.offset, arguments.limit)
    path = files.resolve(arguments.path)
    if not path or files.tree.is_directory(path):
        text = _directory_listing(files.tree, path) or "[The directory is empty.]"
    elif not (text := TextView(_text_file(files, path).content).text):
        return Outcome("[The file is empty.]", output_length=0)
    # Redaction comes first, because paging could part a private key from the header that marks it.
    return paged(access.redact(text), arguments.offset, arguments.limit)


async def write(context: ToolContext, arguments: WriteArguments) -> Outcome:
    files = context.files
    path = files.writable(arguments.path)
    old = files.get(path)
    files.check_write(path, old, content := arguments.content.encode())
    new = File(old.mode, rewritten(old.content, arguments.content)) if old else File("file", content)
    before = await files.entry_of(path, old) if old else None
    changes = await files.access.contents.store({path: (before, new)})
    return Outcome(f"Wrote {path}." if changes else f"{path} already had this content.", changes)


async def edit(context: ToolContext, arguments: EditArguments) -> Outcome:
    files = context.files
    path = files.writable(arguments.path)
    file = _text_file(files, path)
    view = TextView(file.content)
    for each in arguments.edits:
        if gains_placeholder(each.old.encode(), each.new.encode()) or (
            PLACEHOLDER in each.old and PLACEHOLDER not in view.text
        ):
            raise Refusal(placeholder_objection(path))
    spans = []
    for index, each in enumerate(arguments.edits):
        label = f"edits[{index}].oldText" if len(arguments.edits) > 1 else "oldText"
        spans.append((*_locate(files.access.redact, view, plain(each.old), label, path), plain(each.new)))
    spans.sort()
    if any(end > start for (_, end, _), (start, _, _) in pairwise(spans)):
        raise Refusal("Two of the edits overlap, so nothing was changed. Make them one.")
    splices = tuple(splice for span in spans for splice in view.replace(*span))
    if not splices:
        raise Refusal("newText is the same as oldText, so nothing was changed.")
    return Outcome(
        f"Edited {path}.", (files.access.contents.edited(path, await files.entry_of(path, file), splices),)
    )


def _locate(redact: Redactor, view: TextView, old: str, label: str, path: str) -> tuple[int, int]:
    old = old if old in view.text else old.removeprefix(BOM)
    if not old:
        raise Refusal(f"{label} is empty. Give the text to replace, or use write.")
    start = view.text.find(old)
    if start < 0:
        raise Refusal(
            f"{label} was not found in {path}, so nothing was changed. {closest_passage(redact(view.text), old)}"
        )
    if (again := view.text.find(old, start + 1)) >= 0:
        first, second = (view.text.count("\n", 0, place) + 1 for place in (start, again))
        raise Refusal(
            f"{label} matches {max(2, view.text.count(old))} times in {path}, first at lines {first} and {second}, "
            "so nothing was changed. Include more of the text around it."
        )
    return start, start + len(old)


def _text_file(files: LaneFiles, path: str) -> File:
    file = files.get(path)
    if file is None:
        raise Refusal(f"{path} is a directory." if files.is_directory(path) else f"There is no file {path}.")
    if encoding := wide_encoding(file.content):
        raise Refusal(f"{path} is {encoding}. Read it with iconv in bash. write keeps its encoding.")
    if is_binary(file.content):
        raise Refusal(f"{path} is a binary file of {len(file.content)} bytes. Use bash on it.")
    return file


def _directory_listing(tree: Tree, directory: str) -> str:
    prefix = f"{directory}/" if directory else ""
    below = (path.removeprefix(prefix) for path in tree.listing() if path.startswith(prefix))
    return "\n".join(sorted({"".join(path.partition("/")[:2]) for path in below}))


READ = Tool(Signature("read", "Read a text file, or list a directory.", ReadArguments), read)
WRITE = Tool(Signature("write", "Create a file, or replace all of it.", WriteArguments), write)
EDIT = Tool(
    Signature(
        "edit", "Replace text in a file. Each oldText must match the original exactly once.", EditArguments
    ),
    edit,
)
