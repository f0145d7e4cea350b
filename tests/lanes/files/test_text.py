import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanes.files.text import TextView, closest_passage, rewritten
from lanes.tools import Refusal
from lanes.tools.paging import page
from oplog import spliced


def edited(content, old, new):
    view = TextView(content)
    start = view.text.index(old)
    return spliced(content, view.replace(start, start + len(old), new))


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nB\nC\nD", b"A\r\nB\nC\r\nD\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n"),
        (b"x = 'caf\xe9' # x\n", "x = 'café' # x", "y = 'café' # y", b"y = 'caf\xe9' # y\n"),
        ("é\u2028 = 1".encode(), "1", "ü", "é\u2028 = ü".encode()),
    ],
)
def test_an_edit_changes_only_the_replaced_text(content, old, new, expected):
    assert edited(content, old, new) == expected


def test_utf_8_is_not_mixed_into_another_encoding():
    with pytest.raises(Refusal, match="not UTF-8"):
        edited(b"caf\xe9 = 1\n", "1", "'→'")


pieces = st.lists(st.sampled_from([b"a", b"b", b" ", b"\n", b"\r\n", b"\xe9", "ü".encode()]), max_size=8).map(
    b"".join
)


@given(st.sampled_from([b"", b"\xef\xbb\xbf"]), pieces, pieces, pieces, st.text("ab \n", max_size=8))
def test_bytes_outside_an_edit_stay_identical(bom, before, inside, after, new):
    content = bom + before + inside + after
    view, start = TextView(content), len(TextView(before).text)
    end = start + len(TextView(inside).text)
    result = spliced(content, view.replace(start, end, new))
    assert result.startswith(bom + before)
    assert result.endswith(after)
    assert TextView(result).text == view.text[:start] + new + view.text[end:]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b"\xef\xbb\xbfa\r\n", "b\nc\n", b"\xef\xbb\xbfb\r\nc\r\n"),
        (b"caf\xe9\n", "café!\n", b"caf\xe9!\n"),
        (b"a\rb\r", "a\nx\nb\n", b"a\rx\rb\r"),
        (b"a\r\nb\nc\r\nd\n", "a\nB\nC\nd\ne\n", b"a\r\nB\nC\r\nd\ne\n"),
        (b"a\rb\r\nc\r\n", "a\rb\nd\n", b"a\rb\r\nd\r\n"),
        (b"a\n", "a\r\n", b"a\r\n"),
        *(
            ("\ufeffa\r\n".encode(name), "合\nb\n", "\ufeff合\r\nb\r\n".encode(name))
            for name in ("utf-16le", "utf-16be", "utf-32le", "utf-32be")
        ),
    ],
)
def test_a_rewrite_keeps_the_bom_line_endings_and_encoding(old, new, expected):
    assert rewritten(old, new) == expected


@pytest.mark.parametrize(
    ("encoding", "word"), [("gbk", "合计金额"), ("shift_jis", "表示ソ"), ("latin-1", "café")]
)
def test_text_in_an_unknown_encoding_can_be_copied_and_not_made_up(encoding, word):
    old = f"# {word}\nx = 1\n".encode(encoding)
    shown = TextView(old).text
    assert rewritten(old, f"{shown}y = 2 {shown}") == old + b"y = 2 " + old
    for added in ("新增", "über", f"{shown[-8]}{shown[-8]}é"):
        with pytest.raises(Refusal, match=r"not UTF-8.*iconv"):
            rewritten(old, shown + added)


@pytest.mark.parametrize("old", ["a\n".encode("utf-16le"), b"\xff\xfea"])
def test_a_file_whose_encoding_cannot_be_kept_is_not_rewritten(old):
    with pytest.raises(Refusal, match="Change it with bash"):
        rewritten(old, "b\n")


@given(st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\xe9", "é".encode(), b"\xef\xbb\xbf"])).map(b"".join))
def test_writing_back_what_was_read_changes_no_byte(content):
    assert rewritten(content, TextView(content).text) == content


def test_a_failed_match_shows_the_nearest_text_and_its_white_space():
    message = closest_passage("x = 1\ndef f():\n\treturn 1\n", "def f():\n    return 1")
    difference = "The file has '\\treturn 1' where you wrote '    return 1'."
    assert message == f"The nearest text is at line 2:\ndef f():\n\treturn 1\n{difference}"


def test_pages_add_up_to_the_text():
    text = "".join(f"line {n}\n" for n in range(1, 8))
    assert page(text, None, 2) == "line 1\nline 2\n\n[Lines 1-2 of 7. Go on with offset=3.]"
    assert page(text, 3, size=20) == "line 3\nline 4\n\n[Lines 3-4 of 7. Go on with offset=5.]"
    assert page(text, 6) == "line 6\nline 7\n"
    assert page("x" * 30, 1, size=10) == "x" * 10 + "\n[This line is cut at 10 characters.]\n"
    with pytest.raises(Refusal, match="past the last line, which is 7"):
        page(text, 8)
