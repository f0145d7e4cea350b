// This file shows when each lane worked, and the path that decided how long the session took.

const ACTIVITIES = {
  working: "working",
  command: "command",
  check: "check",
  waiting: "waiting",
  critical: "critical path",
};
const TICK_STEPS_S = [
  0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200,
];
const TICKS_MAX = 7;
const PATH_NAMES_MAX = 12;
const ROWS_IN_SIGHT = 16;

function axis(seconds) {
  const step =
    TICK_STEPS_S.find((each) => seconds / each <= TICKS_MAX) ?? 3600 * Math.ceil(seconds / 3600 / TICKS_MAX);
  const ticks = Array.from({ length: Math.ceil((0.95 * seconds) / step) }, (_, index) => index * step);
  const labels = ticks.map((tick) => h("span", { style: { left: percent(tick, seconds) } }, duration(tick)));
  return h("div.row.axis", { "aria-hidden": "true" }, h("span"), h("div.track", labels));
}

function timelineRow(lane) {
  const { seconds, spans, breaks } = overview.timeline;
  const bars = spans[lane.id].map(({ activity, start, end }) =>
    h(`i.${activity}`, {
      title: `${ACTIVITIES[activity]}: ${duration(end - start)}, from ${duration(start)}`,
      style: { left: percent(start, seconds), width: percent(end - start, seconds) },
    }),
  );
  const cuts = breaks.map((at) => h("i.break", { style: { left: percent(at, seconds) } }));
  const label = h("span.label", { "data-status": lane.status, style: { "--depth": lane.depth } }, lane.name);
  const attributes = { href: `#lanes/${lane.id}`, title: `${lane.name}: ${lane.status}` };
  return h("a.row", attributes, label, h("div.track", bars, cuts));
}

/** Squeezes all lanes into one row, to show the shape of a run that has too many to see at once. */
function everyoneRow(lanes) {
  const { seconds, spans } = overview.timeline;
  const strokes = { waiting: [], working: [], command: [], check: [], critical: [] };
  for (const [row, lane] of lanes.entries()) {
    for (const { activity, start, end } of spans[lane.id])
      strokes[activity].push(`M${start},${row + 0.5} H${end}`);
  }
  const paths = Object.entries(strokes).map(([activity, moves]) =>
    svg("path", { class: activity, d: moves.join(" ") }),
  );
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${seconds} ${lanes.length}`, preserveAspectRatio: "none" },
    paths,
  );
  return h("div.row.everyone", { "aria-hidden": "true" }, h("span", "All lanes"), h("div.track", picture));
}

function timelineCard() {
  const { seconds, breaks, critical_path: path } = overview.timeline;
  const onPath = new Set(path);
  const rows = h("div");
  function show(onlyCritical) {
    const list = h("div");
    const lanes = overview.lanes.filter((lane) => !onlyCritical || onPath.has(lane.id));
    const everyone = lanes.length > ROWS_IN_SIGHT && everyoneRow(lanes);
    rows.replaceChildren(
      h("div.scroll.tall", axis(seconds), everyone, list),
      paged(list, lanes, timelineRow, 250),
    );
  }
  show(false);
  const names = path.slice(0, PATH_NAMES_MAX).map((id, index) => [index > 0 && " → ", laneLink(id)]);
  const rest = path.length > PATH_NAMES_MAX && ` and ${number(path.length - PATH_NAMES_MAX)} more`;
  const toggle = h("input", { type: "checkbox", onchange: ({ target }) => show(target.checked) });
  return card(
    "Timeline",
    legend(...Object.entries(ACTIVITIES), ...(breaks.length ? [["break", "idle time left out"]] : [])),
    rows,
    path.length > 1 &&
      h("p.path", h("span", "Critical path: ", names, rest), h("label", toggle, " Only these lanes")),
  );
}
