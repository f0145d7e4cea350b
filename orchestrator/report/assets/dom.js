// These functions build the page. Strings only ever become text nodes: nothing here parses markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    // The Content-Security-Policy forbids style attributes, but allows styles that are set through the DOM.
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Makes an element, as in `h("p.muted", {title}, ...children)`. Children that are false, null or empty are left out. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(node, attributes, rest);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function card(title, ...children) {
  return h("section.card", h("h2", title), children);
}

function badge(status, label = status) {
  return h("span.badge", { "data-status": status }, label);
}

function legend(...entries) {
  return h(
    "p.legend",
    entries.map(([kind, label]) => h("span", h(`i.${kind}`), label)),
  );
}

/** Makes a <details> element, whose content is made when it is first opened. */
function collapsible(summary, makeContent, open = false) {
  const details = h("details", { open }, h("summary", summary));
  const reveal = async () => fill(details, {}, [await makeContent()]);
  if (open) reveal();
  else details.addEventListener("toggle", reveal, { once: true });
  return details;
}

/** Fills `parent` with `items` a page at a time. Returns the button that adds the next page. */
function paged(parent, items, makeItem, pageSize, atLeast = 0) {
  let shown = 0;
  const button = h("button.more", { onclick: () => focusOn(showUpTo(shown + pageSize)[0]) });
  function showUpTo(end) {
    const added = items.slice(shown, end).map(makeItem);
    fill(parent, {}, added);
    shown += added.length;
    const left = items.length - shown;
    button.hidden = !left;
    button.textContent = left > pageSize ? `Show ${pageSize} more of ${number(left)}` : `Show ${left} more`;
    return added;
  }
  showUpTo(Math.max(pageSize, atLeast));
  return button;
}

/** Makes a search field, and below it whatever `show` makes of the items that match. */
function filtered(label, items, textOf, show) {
  const results = h("div.results", show(items));
  const oninput = ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    const found = items.filter((item) => textOf(item).toLowerCase().includes(wanted));
    results.replaceChildren();
    fill(results, {}, [found.length ? show(found) : h("p.muted", "Nothing matches.")]);
  };
  return [h("input", { type: "search", placeholder: label, "aria-label": label, oninput }), results];
}

function table(headings, items, makeCells) {
  const body = h("tbody");
  const more = paged(
    body,
    items,
    (item) =>
      h(
        "tr",
        makeCells(item).map((cell) => h("td", cell)),
      ),
    200,
  );
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  return [h("div.scroll", h("table", head, body)), more];
}

function focusOn(node, options) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus(options);
}

const number = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
const clock = (at) => h("time.muted", { datetime: at, title: at }, at.slice(11, 23));

function duration(seconds) {
  if (seconds && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  const [large, small] =
    whole < 3600
      ? [`${Math.floor(whole / 60)} min`, `${whole % 60} s`]
      : [`${Math.floor(whole / 3600)} h`, `${Math.floor(whole / 60) % 60} min`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}
