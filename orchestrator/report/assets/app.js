// The address says what is shown, as `#VIEW/ARGUMENT/…`, so that links and the back button work.

const main = document.querySelector("main");
const outcome = [...document.getElementById("outcome").children];
document.getElementById("duration").textContent = duration(overview.timeline.seconds);

const VIEWS = new Map([
  ["overview", () => [outcome, overview.audit ? worstFindingsCard() : planCard(), timelineCard()]],
  ...(overview.audit ? Object.entries({ findings: findingsView, coverage: coverageView }) : []),
  ["lanes", lanesView],
  ["changes", changesView],
  ["merges", mergesView],
  ["checks", checksView],
  ["cost", costView],
]);

async function showAddress() {
  const address = location.hash;
  const [asked, ...given] = address.slice(1).split("/");
  const name = VIEWS.has(asked) ? asked : "overview";
  const content = [await VIEWS.get(name)(...given)].flat(Infinity).filter(Boolean);
  if (address !== location.hash) return;

  // Nodes that stay are not removed and added again, since they would lose their focus and scroll position.
  for (const child of [...main.children]) if (!content.includes(child)) child.remove();
  main.append(...content.filter((node) => node.parentNode !== main));
  main.dataset.view = name;
  main.dataset.address = address;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;

  const op = document.getElementById(`op-${given[1]}`);
  if (op) {
    focusOn(op);
    op.scrollIntoView();
  } else if (given.length) {
    focusOn(main.querySelector("h2"), { preventScroll: true });
    scrollTo(0, 0);
  }
}

addEventListener("hashchange", showAddress);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
await showAddress();
