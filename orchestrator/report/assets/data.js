// This file reads the report's data, which model.py describes. Each part is unpacked only when it is asked for.

async function unpack(name) {
  const binary = atob(document.getElementById(`data-${name}`).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const overview = await unpack("overview");
const lanesById = new Map(overview.lanes.map((lane) => [lane.id, lane]));

const nameOf = (laneId) => lanesById.get(laneId).name;
const laneLink = (laneId) => h("a", { href: `#lanes/${laneId}` }, nameOf(laneId));
const opLink = (laneId, opId) => h("a.op", { href: `#lanes/${laneId}/${opId}` }, opId);
