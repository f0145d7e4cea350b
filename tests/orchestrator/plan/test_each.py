import random

import pytest

from oplog import UserError
from orchestrator.plan import Graph, plan_each
from orchestrator.plan.partition import partition


@pytest.fixture
def each(repo):
    def each(files, *globs, task="Fix.", run=None, **options):
        repo.write(files)
        *_, tree, contents = repo.snapshot()
        return Graph(plan_each(tree, contents, globs=globs, task=task, run=run, **options)).order

    return each


def test_each_matching_file_goes_to_one_lane(repo, each):
    (repo.root / "link.py").symlink_to("a.py")
    files = dict.fromkeys(["a.py", "[id].py", "x/new\nline.py", "x/gen/b.py", "c.md"], "")
    lanes = each(files, "**/*.py", "a.py", exclude=["**/gen"], lanes=9, lane_check="mypy {files}")
    assert [(lane.name, *lane.files) for lane in lanes] == [
        ("each-1", "[id].py"),
        ("each-2", "a.py"),
        ("each-3", "x/new\nline.py"),
    ]
    assert (lanes[2].task, lanes[2].check) == ('Fix.\n\nYour files:\n- "x/new\\nline.py"', "mypy {files}")


def test_files_that_import_each_other_stay_together(each):
    files = {"a.py": "import z", "b.py": "import y", "y.py": "", "z.py": ""}
    assert [lane.files for lane in each(files, "*", lanes=2)] == [("a.py", "z.py"), ("b.py", "y.py")]


def test_the_default_lane_count_depends_on_the_size_of_the_files(each):
    files = {f"{number}.txt": "x" * 16_000 for number in range(20)}
    assert [len(lane.files) for lane in each(files, "*")] == [4] * 5
    (lane,) = each({}, "*", task=None, run="fix {files}")
    assert (lane.task, lane.run, len(lane.files)) == ("", "fix {files}", 20)


def test_a_larger_sample_includes_a_smaller_one(each):
    files = {f"{number}.py": "" for number in range(20)}
    few, more = (set(each(files, "*", sample=size, lanes=1)[0].files) for size in (3, 6))
    assert (len(few), len(more), few < more) == (3, 6, True)


@pytest.mark.parametrize(
    ("globs", "options", "text"),
    [
        (
            ["*.py"],
            {},
            "No file matches '*.py'. `*` does not cross `/`: try '**/*.py'.",
        ),
        (["src/*.py"], {}, "No file matches 'src/*.py'. `*` does not cross `/`: try 'src/**/*.py'."),
        (
            ["**", "*.rs"],
            {},
            "No file matches '*.rs'. Globs start at the repository's root, and ignored files",
        ),
        (["../*"], {}, "'../*' is not a path within the repository."),
        (
            ["**"],
            {"exclude": ["src"]},
            "--exclude leaves none of the files that --each matches. Exclude less.",
        ),
        (["**"], {"lanes": 0}, "--lanes cannot be 0. Give 1 or more, or leave it out."),
        (["**"], {"run": "fix"}, "--each takes a task or --run, not both."),
        (["**"], {"task": " "}, "--each has nothing to do with the files."),
    ],
)
def test_bad_input_gets_a_specific_error(each, globs, options, text):
    with pytest.raises(UserError) as caught:
        each({"src/app/a.py": ""}, *globs, **options)
    assert f"{caught.value.message} {caught.value.hint}".startswith(text)


def test_parts_are_complete_balanced_and_independent_of_listing_order():
    for seed in range(200):
        rng = random.Random(seed)
        weights = {str(number): int(rng.paretovariate(1) * 10) for number in range(rng.randint(1, 60))}
        imports = {path: rng.choices(list(weights), k=rng.randrange(3)) for path in weights}
        count = rng.randint(1, len(weights))
        parts = partition(weights, imports, count)
        assert len(parts) == count and all(parts), seed
        assert sorted(path for part in parts for path in part) == sorted(weights), seed
        even = sum(weights.values()) / count
        for part in parts:
            sizes = [weights[path] for path in part]
            assert sum(sizes) <= max(1.2 * even, even + max(sizes)), seed
        assert partition(dict(reversed(weights.items())), imports, count) == parts, seed


def test_a_long_chain_of_imports_is_cut_evenly():
    paths = [f"{number:04}" for number in range(5000)]
    imports = {path: paths[index + 1 : index + 2] for index, path in enumerate(paths)}
    parts = partition(dict.fromkeys(paths, 1), imports, 2)
    assert parts == [paths[:2500], paths[2500:]]
