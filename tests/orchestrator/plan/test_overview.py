import pytest

from lanes.files.tree import Base, Tree
from oplog import Entry
from orchestrator.plan import repo_map


def map_of(paths):
    return repo_map(Tree(Base(lambda: dict.fromkeys(paths, Entry("file", "0")))))


def test_a_small_repository_is_listed_whole():
    assert map_of([]) == "The repository is empty."
    assert map_of(["src/x/b.py", "src/x/a.py", "My Notes", "caf\udce9"]) == (
        'The repository has 4 files:\n./: "My Notes" "caf\\udce9"\nsrc/x/: a.py b.py'
    )


def test_a_large_repository_is_summarized_by_directory():
    paths = ["README", *(f"{top}/{number}.{kind}" for top in "ab" for kind in "ch" for number in range(900))]
    assert map_of(paths) == (
        "The repository has 3,601 files:\n./: README\na/** (1,800 files: .c .h)\nb/** (1,800 files: .c .h)"
    )


@pytest.mark.parametrize(
    "shape", ["{0}.py", "{0}/a.py", "src/{1}/{2}/{0}.py", "a/" * 30 + "{1}/{0}", "x" * 200 + "{1}/{0}.{0}"]
)
def test_the_map_of_any_layout_fits_the_limit_and_shows_directories(shape):
    text = map_of(shape.format(number, number % 70, number % 9) for number in range(5000))
    assert len(text) <= 4000
    assert len(text.splitlines()) > 2 or shape == "{0}.py"
