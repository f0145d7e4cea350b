// This file shows the merges, the checks and the cost.

const RUNGS = {
  git: "Git's three-way merge",
  rule: "A merge rule in the settings",
  replay: "The lane's edits, or its command, made again on the newer file",
  structure: "Merged by the file's structure",
  lane: "The lane was shown the conflict, and settled it",
  parent: "The parent settled it",
  user: "The user settled it",
  conflicted: "None of the lane's work was merged",
};

function mergeCells(merge) {
  const status = merge.rung === "conflicted" ? "conflicted" : merge.rung === "git" ? "merged" : "review";
  const perFile = [
    ...merge.conflicts.map(({ path, reason }) => h("div", h("code", path), `: ${reason}`)),
    ...merge.rungs.map(([path, rung]) => h("div", h("code", path), `: by ${rung}`)),
  ];
  const rung = h("span", { title: RUNGS[merge.rung] }, badge(status, merge.rung ?? "handed back"));
  const merged = merge.conflicts.length ? "nothing" : counted(merge.files, "file");
  return [laneLink(merge.lane), rung, merged, perFile, clock(merge.at), opLink(merge.lane, merge.op)];
}

function mergesView() {
  const { merges } = overview;
  if (!merges.length) return card("Merges", h("p.muted", "No lane has merged."));
  const headings = ["Lane", "Rung", "Merged", "Conflicts, and what settled them", "UTC", "Op"];
  const textOf = (merge) =>
    [
      nameOf(merge.lane),
      merge.rung ?? "handed back",
      ...merge.rungs.flat(),
      ...merge.conflicts.map((each) => each.path),
    ].join("\n");
  const used = Object.entries(RUNGS).filter(([rung]) => merges.some((merge) => merge.rung === rung));
  return card(
    "Merges",
    h(
      "dl.facts",
      used.map(([rung, meaning]) => [h("dt", rung), h("dd", meaning)]),
    ),
    filtered("Filter by lane, rung or path", merges, textOf, (found) => table(headings, found, mergeCells)),
  );
}

function checkItem(check) {
  const tree = check.baseline ? "the base" : `the tree of ${nameOf(check.lane)}`;
  const summary = [
    badge(check.passed ? "passed" : "failed"),
    h("code", check.command),
    h("span.stat.muted", `on ${tree} · ${duration(check.seconds)} · `, clock(check.at)),
  ];
  return collapsible(summary, async () => {
    const step = (await unpack(check.lane)).steps.find(({ id }) => id === check.op);
    return [
      h("pre", step.body || "It printed nothing."),
      h("p.muted", `${step.headline} · `, opLink(check.lane, check.op)),
    ];
  });
}

function checksView() {
  const { checks } = overview;
  if (!checks.length) return card("Checks", h("p.muted", "No check has run."));
  const textOf = (check) =>
    [nameOf(check.lane), check.command, check.passed ? "passed" : "failed"].join("\n");
  const show = (found) => {
    const list = h("div.diffs");
    return [list, paged(list, found, checkItem, 200)];
  };
  return card("Checks", filtered("Filter by lane, command or verdict", checks, textOf, show));
}

function costView() {
  const tokens = ({ usage }) => usage.input + usage.output;
  const ranked = overview.lanes
    .filter(tokens)
    .sort((one, other) => other.usage.usd - one.usage.usd || tokens(other) - tokens(one));
  if (!ranked.length) return card("Cost", h("p.muted", "No model was used."));
  const most = ranked.reduce((largest, lane) => Math.max(largest, tokens(lane)), 0);
  const makeCells = ({ id, usage: { input, cached, output, usd } }) => {
    const parts = Object.entries({ cached, uncached: input - cached, output });
    return [
      laneLink(id),
      h(
        "div.bar",
        parts.map(([kind, count]) => h(`i.${kind}`, { style: { width: percent(count, most) } })),
      ),
      number(input),
      `${input ? Math.round((100 * cached) / input) : 0}%`,
      number(output),
      usd === null ? "unknown" : `$${usd.toFixed(4)}`,
    ];
  };
  return card(
    "Cost",
    legend(["cached", "cached input"], ["uncached", "other input"], ["output", "output"]),
    h("p", overview.cost),
    h("div.figures", table(["Lane", "Tokens", "Input", "Cached", "Output", "Price"], ranked, makeCells)),
  );
}
