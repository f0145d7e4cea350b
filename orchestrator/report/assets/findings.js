// This file shows an audit: what it found, and what it did and did not look at.

const WORST_FINDINGS_MAX = 6;

const isUnrefuted = (finding) => finding.verdict !== "refuted";
const placeOf = (finding) => `${finding.path}:${finding.line}`;

function findingItem(finding) {
  return h(
    "article.finding",
    h(
      "div.head",
      badge(isUnrefuted(finding) ? finding.severity : "refuted", finding.severity),
      h("h3", finding.title),
      h("code.headline", placeOf(finding)),
      badge(finding.verdict),
    ),
    finding.quote && h("pre", finding.quote),
    h("p.prose", finding.detail),
    finding.reason && h("p.prose.muted", `Review: ${finding.reason}`),
  );
}

/** An empty list must not read as if all were well, when some files went unexamined. */
function coverageWarning() {
  const { failed } = overview.audit.coverage;
  const link = h("a", { href: "#coverage" }, counted(failed.length, "file"));
  return failed.length > 0 && h("p.notice", { "data-status": "failed" }, link, " went unexamined.");
}

function findingsView() {
  const { findings, known } = overview.audit;
  const textOf = (each) => [placeOf(each), each.severity, each.verdict, each.title, each.detail].join("\n");
  const show = (found) => {
    const list = h("div");
    return [list, paged(list, found, findingItem, 100)];
  };
  const ordered = [...findings.filter(isUnrefuted), ...findings.filter((each) => !isUnrefuted(each))];
  return [
    coverageWarning(),
    card(
      "Findings",
      findings.length
        ? filtered("Filter by path, severity, verdict or text", ordered, textOf, show)
        : h("p.muted", "Nothing was reported."),
      known > 0 && h("p.muted", `The baseline hides ${number(known)} more.`),
    ),
  ];
}

function worstFindingsCard() {
  const unrefuted = overview.audit.findings.filter(isUnrefuted);
  if (!unrefuted.length) return card("Findings", h("p.muted", "No finding stands."));
  const rows = unrefuted
    .slice(0, WORST_FINDINGS_MAX)
    .map((each) => [badge(each.severity), h("span", each.title, " ", h("code.muted", placeOf(each)))]);
  return card("Findings", h("div.worst", rows), h("a", { href: "#findings" }, "Read them all"));
}

function coverageView() {
  const { examined, failed, skipped } = overview.audit.coverage;
  const reused = new Set(overview.audit.coverage.reused);
  const files = [
    ...failed.map((path) => ({ path, status: "failed", reason: "no lane finished reading it" })),
    ...skipped.map((each) => ({ ...each, status: "skipped" })),
    ...examined.map((path) => ({
      path,
      status: "examined",
      reason: reused.has(path) ? "reused from an earlier audit" : "",
    })),
  ];
  const textOf = ({ path, status, reason }) => [path, status, reason].join("\n");
  const makeCells = ({ path, status, reason }) => [h("code", path), badge(status), reason];
  return card(
    "Coverage",
    filtered("Filter by path, status or reason", files, textOf, (found) =>
      table(["File", "Status", "Reason"], found, makeCells),
    ),
  );
}
