"""Agent Skills. The prompt holds only each one's name and description; the model reads the rest when it needs it."""

import re
from collections.abc import Callable
from pathlib import Path

from lanes.files import Refusal

DIRECTORIES = (".agents/skills", ".pi/skills")
DESCRIPTION_CHARACTERS_MAX = 1024

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)


def user_directories() -> list[Path]:
    return [Path.home() / name for name in (*DIRECTORIES, ".pi/agent/skills")]


def skills(root: Path, notify: Callable[[str], None]) -> str:
    """List the skills for the system prompt. A project's skill replaces a user's skill of the same name."""
    found: dict[str, str] = {}
    for directory in (*user_directories(), *(root / name for name in DIRECTORIES)):
        in_project = directory.is_relative_to(root)
        for path in sorted(directory.glob("*/SKILL.md")):
            try:
                if in_project and not path.resolve().is_relative_to(root):
                    raise Refusal("it is a link that leads out of the repository.")
                about = _front_matter(path)
            except Refusal as reason:
                notify(f"Ignoring the skill {path}: {reason}")
                continue
            name = about.get("name") or path.parent.name
            description = " ".join(str(about["description"]).split())
            place = path.relative_to(root) if in_project else path
            found[str(name)] = f"\n- {name} ({place}): {description[:DESCRIPTION_CHARACTERS_MAX]}"
    heading = "\n\nSkills. When one fits the task, read its file first:"
    return "".join([heading, *found.values()]) if found else ""


def read_user_skill(given: str) -> bytes | None:
    """Read a file of one of the user's skills. These are the only files outside the repository that `read` shows."""
    path = Path(given).expanduser() if given.startswith(("/", "~/")) and "\0" not in given else None
    for directory in user_directories() if path else ():
        if path and path.is_relative_to(directory) and path != directory:
            skill = directory / path.relative_to(directory).parts[0]
            is_skill = skill.name != ".." and (skill / "SKILL.md").is_file()
            inside = is_skill and path.resolve().is_relative_to(skill.resolve())
            return path.read_bytes() if inside and path.is_file() else None
    return None


def _front_matter(path: Path) -> dict[str, object]:
    import yaml  # A job without skills saves 15 ms without this import.

    from lanes.files.yaml_limits import YamlTooLarge, check_yaml

    try:
        found = _FRONT_MATTER.match(path.read_text(encoding="utf-8-sig", errors="replace"))
        check_yaml(text := found[1] if found else "")
        about = yaml.safe_load(text)
    except YamlTooLarge as error:
        raise Refusal(f"{error.problem}. Simplify its front matter.") from None
    except (OSError, ValueError, yaml.YAMLError):
        about = None
    if not (isinstance(about, dict) and about.get("description")):
        raise Refusal("it needs YAML front matter with a description. Quote any colon.")
    return about
