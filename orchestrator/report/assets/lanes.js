// This file shows the list of lanes, and one lane's transcript beside it.

const STEPS_A_PAGE = 200;
const LINES_EXPANDED_MAX = 14;
const CHARACTERS_EXPANDED_MAX = 1500;

function textBlock(text) {
  const lines = text.trimEnd().split("\n");
  const whole = () => h("pre", text.trimEnd());
  if (lines.length <= LINES_EXPANDED_MAX && text.length <= CHARACTERS_EXPANDED_MAX) return whole();
  return collapsible(
    [h("span.preview", lines[0].slice(0, 200)), h("small", counted(lines.length, "line"))],
    whole,
  );
}

function callBlock({ tool, arguments: given }) {
  const pairs = given.map(([name, value]) => [h("dt", name), h("dd", textBlock(value))]);
  return h("div.call", h("b", `→ ${tool}`), h("dl", pairs));
}

function stepItem(lane, step) {
  const isReply = step.kind === "replied";
  return h(
    "li.step",
    { id: `op-${step.id}`, "data-kind": step.kind, "data-failed": step.failed },
    h(
      "div.head",
      h("span.kind", step.kind),
      h("span.headline", step.headline !== step.body && step.headline),
      h(
        "span.when",
        step.seconds >= 0.001 && h("span.muted", duration(step.seconds)),
        clock(step.at),
        opLink(lane.id, step.id),
      ),
    ),
    step.reasoning && h("div.reasoning", h("small", "Reasoning"), textBlock(step.reasoning)),
    step.body && (isReply ? h("p.prose", step.body) : textBlock(step.body)),
    step.calls.map(callBlock),
    step.diffs.length > 0 && diffList(step.diffs),
  );
}

function textOfStep(step) {
  const calls = step.calls.flatMap((call) => call.arguments.map(([, value]) => value));
  return [step.id, step.kind, step.headline, step.reasoning, step.body, ...calls].join("\n");
}

function laneFacts(lane, task) {
  const facts = {
    Task: task && h("span.prose", task),
    Outcome: lane.detail,
    Forked: lane.parent && ["from ", laneLink(lane.parent), " at ", opLink(lane.parent, lane.forked_at)],
    Locks: lane.locks.length > 0 && textBlock(lane.locks.join(", ")),
    Model: lane.model,
    Cost: lane.cost,
  };
  return h(
    "dl.facts",
    Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd", value)]),
  );
}

async function transcriptCard(lane, opId) {
  const { task, steps, diffs } = await unpack(lane.id);
  const showSteps = (found) => {
    const list = h("ol.steps");
    const shownAtLeast = found.findIndex((step) => step.id === opId) + 20;
    return [list, paged(list, found, (step) => stepItem(lane, step), STEPS_A_PAGE, shownAtLeast)];
  };
  return card(
    [lane.name, " ", badge(lane.status), " ", h("code.muted", lane.id)],
    laneFacts(lane, task),
    diffs.length > 0 && collapsible(`Its changes: ${counted(lane.files.length, "file")}`, () => diffList(diffs)),
    h("h3", counted(steps.length, "op"), h("small", " · times in UTC")),
    filtered("Search this transcript", steps, textOfStep, showSteps),
  );
}

function laneList(lanes) {
  const makeItem = (lane) =>
    h(
      "a",
      { href: `#lanes/${lane.id}`, "data-status": lane.status },
      h("span.label", { style: { "--depth": lane.depth } }, lane.name),
      h("small", lane.status),
    );
  const list = h("div.picks");
  return [list, paged(list, lanes, makeItem, 250)];
}

// The picker is kept from one lane to the next, so that its filter is kept too.
let lanePicker;

async function lanesView(laneId, opId) {
  const lane = lanesById.get(laneId) ?? overview.lanes[0];
  const textOf = (each) => [each.id, each.name, each.status, ...each.files].join("\n");
  lanePicker ??= h("aside.card", filtered("Name, status or file", overview.lanes, textOf, laneList));
  lanePicker.querySelector("[aria-current]")?.removeAttribute("aria-current");
  lanePicker.querySelector(`[href="#lanes/${CSS.escape(lane.id)}"]`)?.setAttribute("aria-current", "true");
  return [lanePicker, await transcriptCard(lane, opId)];
}
