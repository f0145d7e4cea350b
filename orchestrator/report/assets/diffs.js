// This file shows diffs, one file at a time.

const OPEN_LINES_MAX = 400;

function numberedLines(hunks) {
  let [before, after] = [0, 0];
  return hunks
    .split("\n")
    .slice(0, -1)
    .map((line) => {
      const header = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
      if (header) [before, after] = [Number(header[1]), Number(header[2])];
      if (line[0] === "+") return { kind: "added", after: after++, line };
      if (line[0] === "-") return { kind: "removed", before: before++, line };
      if (line[0] === " ") return { kind: "kept", before: before++, after: after++, line };
      return { kind: "hunk", line };
    });
}

function diffBody(diff) {
  const lines = h("div.lines");
  const makeLine = ({ kind, before, after, line }) =>
    h(`div.${kind}`, { "data-before": before, "data-after": after }, h("span", line));
  const more = paged(lines, numberedLines(diff.hunks), makeLine, 1000);
  return [lines, more, diff.note && h("p.muted", diff.note)];
}

/** Lists the diffs. The first ones start open, until together they reach OPEN_LINES_MAX lines. */
function diffList(diffs) {
  let linesLeft = OPEN_LINES_MAX;
  const makeFile = (diff) => {
    const summary = [
      h("code", diff.path),
      diff.verb !== "modified" && badge(diff.verb),
      h("span.stat", h("ins", `+${number(diff.added)}`), " ", h("del", `−${number(diff.removed)}`)),
    ];
    linesLeft -= diff.added + diff.removed + 8;
    return collapsible(summary, () => diffBody(diff), linesLeft > 0);
  };
  const list = h("div.diffs");
  return [list, paged(list, diffs, makeFile, 200)];
}

async function changesView() {
  const diffs = await unpack("diffs");
  if (!diffs.length) return card("Changes", h("p.muted", "No file was changed."));
  return card(
    "Changes",
    filtered("Filter by path", diffs, (diff) => diff.path, diffList),
  );
}
