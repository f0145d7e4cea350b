"""These tests cover the report's data, its file, and the page in a real browser."""

import os
import threading

import pytest

from lanes.files.redaction import PLACEHOLDER
from oplog import Reply, ToolCall, Usage, ops
from orchestrator import Observer, Pi
from orchestrator.report import FullRecord, as_json, build, render, save
from orchestrator.session.record import Project
from orchestrator.session.writer import open_session
from tests.browser import CHROMIUM, chromium
from tests.script import bash, cli, cli_json, edit, fanout, lane, write

HOSTILE = "</script></pre><!--<img src=x onerror=alert(1)><script>alert(2)</script>{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def report_of(repo):
    return build(FullRecord.read(Project(repo.root)))


def page_of(repo):
    path = repo.root.parent / "report.html"
    save(render(report_of(repo)), path)
    return path


def names_in(report):
    return {row.id: row.name for row in report.overview.lanes}


def edit_log(repo, change):
    [log] = repo.root.glob(".git/pi/*/log.jsonl")
    log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))


async def run_complex_session(repo, model):
    """Run a session with an `after`, a lock, nested lanes, a check, and a conflict that lasts until a second round."""
    repo.commit({"shared": "old\n", "locked": "1\n"})
    first = fanout(
        lane("core", files=["locked"]),
        lane("follower", files=["locked"]),
        lane("outer", after=["core"]),
        "rival",
    )
    model.set(
        parent=[first, fanout("rival")],
        core=[[write("shared", "core\n"), write("locked", "2\n")]],
        follower=[edit("locked", "2", "3")],
        outer=[fanout("nested")],
        nested=[write("deep", "text\n")],
        rival=[write("shared", "rival\n"), "Done.", "No.", "No.", write("shared", "both\n")],
    )
    return await Pi(repo.root, depth_max=2, check="echo looked; grep -q both shared").fanout("Go.")


async def test_rounds_merges_and_checks_are_reported_as_they_happened(repo, model):
    await run_complex_session(repo, model)
    report = report_of(repo)
    overview, name = report.overview, names_in(report)
    assert list(name.values()) == ["parent", "core", "follower", "outer", "nested", "rival"]
    assert [
        (name[each.host], {name[node.lane]: node.status for node in each.nodes}) for each in overview.rounds
    ] == [
        ("parent", {"core": "merged", "follower": "merged", "outer": "merged", "rival": "conflicted"}),
        ("outer", {"nested": "merged"}),
        ("parent", {"rival": "merged"}),
    ]
    assert {
        (name[other], kind, name[node.lane])
        for node in overview.rounds[0].nodes
        for kind in ("after", "after_locks")
        for other in getattr(node, kind)
    } == {("core", "after", "outer"), ("core", "after_locks", "follower")}
    rungs = [merge.rung for merge in overview.merges if name[merge.lane] == "rival"]
    assert rungs == [None, None, "conflicted", None, "lane"]
    assert (overview.status, overview.check_passed) == ("done", True)
    assert [check.passed for check in overview.checks if not check.baseline] == [True]
    assert [(diff.path, diff.hunks) for diff in report.diffs][-1] == ("shared", "@@ -1 +1 @@\n-old\n+both\n")


@pytest.mark.parametrize(
    ("jobs", "expected"), [(16, ["slow", "last"]), (1, ["quick", "slow", "last"])], ids=["after", "queue"]
)
async def test_the_critical_path_follows_what_was_waited_for(repo, model, jobs, expected):
    quick_has_ended = threading.Event()

    class Watcher(Observer):
        def on_op(self, record, op):
            if op.kind == "ended":
                quick_has_ended.set()

    plan = fanout("quick", "slow", lane("last", after=["quick", "slow"]))
    model.set(parent=[plan], slow=[lambda _: quick_has_ended.wait(30) and "Done."])
    await Pi(repo.root, observer=Watcher(), jobs=jobs).fanout("Go.")
    report = report_of(repo)
    timeline = report.overview.timeline
    assert [names_in(report)[each] for each in timeline.critical_path] == ["parent", *expected, "parent"]
    critical = [span for spans in timeline.spans.values() for span in spans if span.activity == "critical"]
    assert sum(span.end - span.start for span in critical) == pytest.approx(timeline.seconds)


async def test_a_session_can_be_reported_while_it_runs_and_wherever_it_was_cut_off(repo, model):
    live = []
    model.set(parent=[fanout("a")], a=[write("f", "1"), lambda _: live.append(report_of(repo)) or "Done."])
    await Pi(repo.root, apply=False).fanout("Go.")
    assert (live[0].overview.status, live[0].overview.tally) == ("running", {"running": 1})
    assert b"Next:" not in render(live[0])
    logged = FullRecord.read(Project(repo.root)).ops
    for count in range(len(logged) - 1, 0, -1):
        edit_log(repo, lambda lines: lines[:-1])
        left = sum(op.kind != "reserved" for op in logged[:count])
        report = report_of(repo)
        assert (report.overview.status, sum(len(each.steps) for each in report.transcripts.values())) == (
            "crashed",
            left,
        )
        assert f"<code>pi-lanes replay {report.overview.op}</code>".encode() in render(report)
    await Pi(repo.root).replay()
    assert report_of(repo).overview.timeline.breaks == [0]


async def test_a_fork_and_a_second_job_are_reported_with_all_that_came_before(repo, model):
    model.set(parent=[fanout("a"), "Done.", fanout("b")], a=[write("f", "1")], b=[write("g", "1")])
    pi = Pi(repo.root, apply=False)
    forked = await pi.fork((await pi.fanout("Go.")).lanes[0].op)
    await pi.fanout("More.", keep_history=True)
    report = report_of(repo)
    overview, name = report.overview, names_in(report)
    assert (overview.session, overview.goal, overview.tally) == (forked.session, "More.", {"merged": 1})
    assert [name[each] for each in overview.timeline.critical_path] == [
        "parent",
        "a",
        "parent",
        "b",
        "parent",
    ]
    assert (len(overview.rounds), len(overview.timeline.breaks)) == (2, 2)


async def test_no_secret_is_in_a_report_even_in_part(repo, model, monkeypatch):
    token, known, material = "ghp_" + "Zq7" * 12, 'hunter"Zq7Zq7-password', "Zq7" * 20
    monkeypatch.setenv("SERVICE_PASSWORD", known)
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *[material] * 9, "old", *[material] * 9, "-----END"])
    repo.commit({"fixture": key})
    calls = [
        write("config", f"x\n{token}\n{known}\n"),
        write(".env", "NEW=Zq7Zq7"),
        edit("fixture", "old", "new"),
        bash(f"true {'x' * 55} {token}"),
    ]
    model.set(parent=[calls, f"{'y' * 65} {token}"])
    await Pi(repo.root, sandbox={"expose": [".env"]}).run(f"{'z' * 85} {token}")
    report = report_of(repo)
    assert b"Zq7" not in as_json(report)
    assert [diff.path for diff in report.diffs] == [".env", "config", "fixture"]
    assert f"+{PLACEHOLDER}\n" in report.diffs[1].hunks and "+new\n" in report.diffs[2].hunks


async def test_a_note_says_what_a_diff_cannot_show(repo, model):
    repo.commit({"dos": "a\r\n", "script": "a\n"})
    model.set(parent=[bash(r"printf '\0' > bin; echo a > dos; seq 60000 > long; chmod +x script")])
    await Pi(repo.root).run("Go.")
    diffs = report_of(repo).diffs
    assert [(diff.added, diff.note.split(".")[0]) for diff in diffs] == [
        (0, "Binary: 0 bytes before, and 1 after"),
        (1, "Its line endings changed"),
        (60000, "The rest is left out for size"),
        (0, "Now executable"),
    ]


async def test_the_command_writes_a_private_file_and_replaces_only_a_report(repo, model):
    session = (await Pi(repo.root).run("Go.")).session
    report = repo.root / f"pi-report-{session}.html"
    assert cli(repo.root, "report").stdout == f"Wrote {report.name}.\n"
    report.chmod(0o644)
    cli(repo.root, "report", "--session", session[:5])
    assert report.stat().st_mode & 0o777 == 0o600
    repo.write({"mine.html": "<!doctype html>"})
    assert "is not a report" in cli(repo.root, "report", "-o", "mine.html", status=2).stderr
    assert cli_json(repo.root, "report")["overview"]["session"] == session
    assert (repo.read("mine.html"), set(repo.files())) == ("<!doctype html>", {"mine.html", report.name})


async def test_every_view_works_by_keyboard_in_both_schemes_and_in_a_narrow_window(repo, model, browser):
    await run_complex_session(repo, model)
    browser.emulate(360, "light")
    browser.open(page_of(repo))
    assert browser.texts(".node b") == ["core", "follower", "outer", "rival", "nested", "rival"]
    assert (len(browser.texts("g.after")), len(browser.texts("g.lock"))) == (1, 1)
    expected = {
        "overview": "Critical path: parent",
        "lanes": "→ fanout",
        "changes": "+both",
        "merges": "handed back",
        "checks": "on the tree of parent",
        "cost": "tokens in",
    }
    for view, text in expected.items():
        browser.press("Tab", 9)
        browser.press("Enter", 13)
        browser.until(f"document.querySelector('main').dataset.address === '#{view}'")
        assert text in browser.texts("main")[0]
        assert browser.run("document.documentElement.scrollWidth <= innerWidth"), view
    browser.go("#merges")
    browser.press("/", 191)
    browser.ask("Input.insertText", text="conflicted")
    [op] = browser.texts("tbody .op")
    browser.go(browser.run("document.querySelector('tbody .op').hash"))
    assert browser.run("document.activeElement.id") == f"op-{op}"
    light = browser.run("getComputedStyle(document.body).color")
    browser.emulate(1280, "dark")
    assert browser.run("getComputedStyle(document.body).color") != light
    assert browser.complaints() == []


async def test_reasoning_a_malformed_call_and_the_price_are_shown(repo, model, browser):
    await Pi(repo.root).run("Go.")
    edit_log(repo, lambda lines: lines[:1])
    reply = Reply(model="m", reasoning="Hmm.", calls=(ToolCall(id="1", name="read", arguments='{"pa'),))
    with open_session(Project(repo.root).read(), Observer()) as session:
        usage = Usage(input=1000, cached=750, output=10, usd=1.5)
        session.append(ops.Replied(lane=session.state.parent.id, reply=reply, usage=usage))
    browser.open(page_of(repo))
    assert browser.texts(".tiles > :last-child dd") == ["$1.50", "75% of input cached"]
    browser.go("#cost")
    assert browser.texts("td") == ["parent", "", "1,000", "75%", "10", "$1.5000"]
    browser.go("#lanes")
    assert browser.texts(".reasoning pre, .call dt, .call dd") == ["Hmm.", "(invalid)", '{"pa']


async def test_hostile_text_stays_text(repo, model, browser):
    path = "<img src=x onerror=alert(3)>"
    calls = [
        write(path, HOSTILE),
        bash(r"printf '\377\033[31m' > text"),
        {"tool": HOSTILE, HOSTILE: [{"a": 1}]},
    ]
    plan = fanout(lane("a", task=HOSTILE), brief=HOSTILE)
    model.set(parent=[plan, HOSTILE], a=[calls, f"\u202e{HOSTILE}"])
    await Pi(repo.root, check=f"echo '{HOSTILE}'").fanout(HOSTILE)
    browser.open(page := page_of(repo))
    assert browser.texts("h1") == browser.texts("#summary .prose") == [HOSTILE]
    shown = {}
    for address in ("#overview", browser.run("document.querySelector('.node').hash"), "#checks", "#changes"):
        browser.go(address)
        [shown[address]] = browser.texts("main")
        assert HOSTILE in shown[address] and "\u202e" not in shown[address]
        assert browser.texts("img, main script") == []
    assert path in shown["#changes"] and r"+\udcff\x1b[31m" in shown["#changes"]
    assert browser.complaints() == []
    assert [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")] == [page.as_uri()]


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="its file systems take only UTF-8")
async def test_a_path_need_not_be_utf8(repo, model):
    model.set(parent=[fanout("a")], a=[bash(r"""echo 1 > "$(printf 'caf\351')" """)])
    await Pi(repo.root).fanout("Go.")
    report = report_of(repo)
    assert [report.diffs[0].path] == report.overview.lanes[1].files == [r"caf\udce9"]
    assert rb"caf\udce9" in render(report)


async def test_the_policy_stops_a_script_that_is_not_ours(repo, model, browser):
    await Pi(repo.root).run("Go.")
    page = page_of(repo)
    page.write_bytes(page.read_bytes().replace(b"<main>", b"<script>window.ran = true</script><main>"))
    browser.open(page)
    assert browser.run("window.ran") is None
    assert "Content Security Policy" in browser.complaints()[0]["entry"]["text"]


async def test_many_lanes_are_drawn_a_page_at_a_time(repo, model, browser):
    model.set(parent=[fanout(*(f"lane-{n}" for n in range(70)))])
    await Pi(repo.root).fanout("Go.")
    browser.open(page_of(repo))
    assert (len(browser.texts(".node")), len(browser.texts(".everyone")), browser.complaints()) == (60, 1, [])
    browser.run("document.querySelector('.rounds .more').click()")
    assert len(browser.texts(".node")) == 70
    assert browser.run("document.activeElement.title").startswith("lane-60")
    browser.go("#lanes")
    browser.press("/", 191)
    browser.ask("Input.insertText", text="lane-69")
    assert browser.texts(".picks .label") == ["lane-69"]


async def run_audit(repo, model):
    """Run an audit with a confirmed finding, a refuted one, a tracked secret file, and a file whose lane failed."""

    def claim(quote, severity, title):
        return {
            "path": "a.py",
            "line": 1,
            "quote": quote,
            "severity": severity,
            "title": title,
            "detail": "Bad.",
        }

    def examine(asked):
        claims = [claim("eval(safe)", "critical", "Harmless"), claim("eval(x)", "medium", HOSTILE)]
        return 400 if "unlucky = 1" in asked.last else {"tool": "report", "findings": claims}

    verdicts = [
        {"finding": 1, "verdict": "refuted", "reason": "A constant."},
        {"finding": 2, "verdict": "confirmed", "reason": "Reachable."},
    ]
    files = {"a.py": "eval(safe)\neval(x)\n" + "a = 1\n" * 150, "b.py": "unlucky = 1\n" * 90}
    repo.commit({**files, ".env": "PASSWORD=Zq7Zq7Zq7", "uv.lock": ""})
    model.set(**{"shard-1": [examine], "shard-2": [examine]})
    model.set(**{"review-1": [{"tool": "verdict", "verdicts": verdicts}]})
    await Pi(repo.root).audit("Is input evaluated?", shard_tokens=500)


async def test_an_audits_report_shows_its_findings_and_its_coverage(repo, model, browser):
    await run_audit(repo, model)
    assert b"Zq7" not in as_json(report_of(repo))
    browser.open(page_of(repo))
    assert browser.texts("nav a") == ["Overview", "Findings 2", "Coverage", "Transcripts", "Cost"]
    assert browser.texts(".tiles .figure")[:2] == ["2", "1 file"]
    [summary] = browser.texts("#summary")
    assert "Incomplete. 3 findings (2 confirmed, 1 refuted)." in summary and "changed" not in summary
    browser.go("#findings")
    assert browser.texts(".notice") == ["1 file went unexamined."]
    assert browser.texts(".finding code") == [".env:1", "a.py:2", "a.py:1"]
    assert browser.texts(".finding h3")[1:] == [HOSTILE, "Harmless"]
    assert browser.texts(".finding p.muted")[-1] == "Review: A constant."
    browser.go("#coverage")
    assert list(zip(browser.texts("td code"), browser.texts("td .badge"), strict=True)) == [
        ("b.py", "failed"),
        (".env", "skipped"),
        ("uv.lock", "skipped"),
        ("a.py", "examined"),
    ]
    assert browser.complaints() == []
