import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanes.files.globs import Globs, is_literal


@pytest.mark.parametrize(
    ("glob", "matched", "unmatched"),
    [
        ("*.py", ["a.py", ".a.py"], ["src/a.py", "a.pyc", "a.py/b"]),
        ("**/*.py", ["a.py", "src/x/a.py", "new\nline.py"], ["a.pyi"]),
        ("src/**", ["src/a", "src/x/a"], ["src2/a", "a/src/b"]),
        ("./src//", ["src", "src/x/a"], ["src2/a"]),
        ("src/*", ["src/a"], ["src/x/a"]),
        ("src/*/", ["src/x/a", "src/x/y/a"], ["src/a"]),
        ("**/tests", ["tests/a", "x/tests/y/a"], ["x/tests2/a"]),
        ("a**/b", ["a/b", "ax/b", "ax/y/b"], ["ab"]),
        (".", ["a", "x/a"], []),
        ("a?.[ch]", ["a1.c", "ab.h"], ["a/.c", "a1.o"]),
        ("[!a-c]", ["d"], ["b", "/"]),
        ("*.{ts,{c,m}js}", ["a.ts", "a.cjs", "a.mjs"], ["a.js"]),
        ("{src,lib/x}/*", ["src/a", "lib/x/a"], ["lib/a"]),
        ("a{,b", ["a{,b"], ["ab"]),
        ("app/[id]/*.tsx", ["app/[id]/page.tsx"], ["app/x/page.tsx"]),
        ("**/" * 40 + "x", ["a/" * 40 + "x"], ["a/" * 40 + "y"]),
    ],
)
def test_what_a_glob_matches(glob, matched, unmatched):
    assert list(filter(Globs([glob]).matches, matched + unmatched)) == matched


def test_an_existing_path_means_only_itself():
    assert Globs(["[id].tsx"]).matches("i.tsx")
    assert not Globs(["[id].tsx"], existing={"[id].tsx"}).matches("i.tsx")


def test_no_globs_match_nothing():
    assert not Globs([]).matches("a")


@given(st.text("ab*?[]!^-{},\\", min_size=1, max_size=10))
def test_any_text_is_a_glob_that_matches_itself(glob):
    assert Globs([glob]).matches(glob)
    assert not is_literal(glob) or not Globs([glob]).matches(glob + "a")
