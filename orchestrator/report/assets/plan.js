// This file draws each round of the plan as a graph, with each lane to the right of its predecessors.

const NODE = { width: 216, height: 48, gapX: 64, gapY: 10 };
const ROUNDS_OPEN_MAX = 4;
const LOOSE_NODES_MAX = 4;

const predecessors = (node) => [...node.after, ...node.after_locks];
const succeeded = (node) => ["merged", "unchanged"].includes(node.status);

/** A node's column is the length of the longest path to it. Its row is the nearest free one to its predecessors'. */
function layOut(nodes) {
  const places = new Map();
  const columns = [];
  for (const node of nodes) {
    const column = Math.max(-1, ...predecessors(node).map((id) => places.get(id).column)) + 1;
    places.set(node.lane, { column });
    (columns[column] ??= []).push(node);
  }
  for (const [column, members] of columns.entries()) {
    const targets = members.map((node) => {
      const rows = predecessors(node).map((id) => places.get(id).row);
      return { node, idealRow: rows.reduce((sum, row) => sum + row, 0) / (rows.length || 1) };
    });
    let free = 0;
    for (const { node, idealRow } of targets.sort((one, other) => one.idealRow - other.idealRow)) {
      const row = Math.max(idealRow, free);
      const [x, y] = [column * (NODE.width + NODE.gapX), row * (NODE.height + NODE.gapY)];
      places.set(node.lane, { column, row, x, y });
      free = row + 1;
    }
  }
  return places;
}

function edge(from, to, kind) {
  const [x1, y1] = [from.x + NODE.width, from.y + NODE.height / 2];
  const [x2, y2] = [to.x - NODE.gapX, to.y + NODE.height / 2];
  // An edge that skips columns runs in the gap between two rows, so as not to seem to end at a node there.
  const gap = from.y + NODE.height + NODE.gapY / 2;
  const skips = x2 > x1;
  const detour = skips ? `C${x1 + 32},${y1} ${x1 + 16},${gap} ${x1 + NODE.gapX},${gap} H${x2}` : "";
  const line = `M${x1},${y1} ${detour} C${x2 + 32},${skips ? gap : y1} ${x2 + 24},${y2} ${to.x - 8},${y2}`;
  const arrow = `M${to.x - 8},${y2 - 4} l7,4 l-7,4 z`;
  return svg("g", { class: kind }, svg("path", { d: line }), svg("path", { d: arrow, class: "arrow" }));
}

function planNode(node, place) {
  const follows = (label, ids) => (ids.length ? `\n${label} ${ids.map(nameOf).join(", ")}` : "");
  const order = follows("After", node.after) + follows("Waits for the locks of", node.after_locks);
  return h(
    "a.node",
    {
      href: `#lanes/${node.lane}`,
      title: `${nameOf(node.lane)}: ${node.task}${order}`,
      "data-status": node.status,
      style: place && { left: `${place.x}px`, top: `${place.y}px`, width: `${NODE.width}px` },
    },
    h("b", nameOf(node.lane)),
    h("small", node.status),
    h("span", node.task),
  );
}

function graph(nodes) {
  const places = layOut(nodes);
  const extent = (axis) => [...places.values()].reduce((most, place) => Math.max(most, place[axis]), 0);
  const [width, height] = [extent("x") + NODE.width, extent("y") + NODE.height + NODE.gapY];
  const edges = nodes.map((node) => [
    node.after.map((id) => edge(places.get(id), places.get(node.lane), "after")),
    node.after_locks.map((id) => edge(places.get(id), places.get(node.lane), "lock")),
  ]);
  const drawn = nodes.map((node) => planNode(node, places.get(node.lane)));
  return h(
    "div.scroll.tall",
    h("div.graph", svg("svg", { width, height, "aria-hidden": "true" }, edges), drawn),
  );
}

/** Many lanes without any order would make one endless column, so they go in a grid below the graph. */
function roundBody(round) {
  const followed = new Set(round.nodes.flatMap(predecessors));
  const isLinked = (node) => followed.has(node.lane) || predecessors(node).length > 0;
  const [linked, loose] = [round.nodes.filter(isLinked), round.nodes.filter((node) => !isLinked(node))];
  const apart = loose.length > LOOSE_NODES_MAX || !linked.length;
  const grid = h("div.nodes");
  const troubleFirst = [...loose].sort((one, other) => succeeded(one) - succeeded(other));
  return [
    round.brief && h("p.prose.muted.brief", round.brief),
    linked.length > 0 && graph(apart ? linked : [...linked, ...loose]),
    apart && [grid, paged(grid, troubleFirst, (node) => planNode(node), 60)],
  ];
}

function planCard() {
  const { rounds } = overview;
  if (!rounds.length) return null;
  const makeRound = (round) => {
    const index = rounds.indexOf(round);
    const cause = round.cause === "plan" ? "" : ` (${round.cause})`;
    const title = `Round ${index + 1}${cause}: ${counted(round.nodes.length, "lane")} of ${nameOf(round.host)}`;
    return collapsible(title, () => roundBody(round), index < ROUNDS_OPEN_MAX);
  };
  const list = h("div.rounds");
  return card(
    "Plan",
    legend(["after", "after"], ["lock", "waits for locks"]),
    list,
    paged(list, rounds, makeRound, 50),
  );
}
