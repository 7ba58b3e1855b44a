// Elements, and numbers in words. A string only ever becomes a text node, so no name is markup.

const byId = (id) => document.getElementById(id);

function filled(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Children may be in lists, and those that are false or empty are left out. */
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(id, ...children) {
  byId(id).replaceChildren();
  filled(byId(id), {}, children);
}

const sum = (items, of = (item) => item) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((best, item) => Math.max(best, of(item)), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const decimal = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const counted = (count, noun) => `${decimal(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part, whole) => `${decimal(whole ? (100 * part) / whole : 0, 1)}%`;

/** Times are nanoseconds throughout. */
const duration = (time) => `${decimal(time / 1e3, Math.abs(time) < 1e4 ? 2 : 1)} µs`;
const signedDuration = (time) => (time <= -5 ? "−" : "+") + duration(Math.abs(time));

function size(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${decimal(bytes / 1024 ** power, power ? 1 : 0)} ${unit}`;
}

/** Names differ at their ends. */
const tail = (name, letters) => (name.length > letters ? `…${name.slice(1 - letters)}` : name);

const paint = (colour) => `var(--${colour})`;

/** Parts are [colour, amount], and `whole` is the amount that fills the width. */
function bar(parts, whole, tick = null) {
  const share = (amount) => `${whole ? (100 * amount) / whole : 0}%`;
  return html(
    "div",
    { class: "bar" },
    parts.map(([colour, amount]) =>
      html("i", { style: { width: share(amount), background: paint(colour) } }),
    ),
    tick !== null && html("i", { class: "tick", style: { left: share(tick) } }),
  );
}

const legend = (entries) =>
  entries.map(([colour, label]) =>
    html("span", {}, colour && html("i", { style: { background: paint(colour) } }), label),
  );

function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  fill("tooltip", lines.map((line) => line && html("div", {}, tail(line, 300))));
  tooltip.hidden = false;
  const room = document.documentElement.clientWidth - tooltip.offsetWidth;
  const below = event.clientY + 16;
  const fitsBelow = below + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, room)}px`;
  tooltip.style.top = `${fitsBelow ? below : event.clientY - tooltip.offsetHeight - 8}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** The attributes that give an element a tooltip. */
const tipped = (linesOf) => ({
  onpointermove: (event) => showTooltip(event, linesOf()),
  onpointerleave: hideTooltip,
});
