// What the reader has chosen. Every view follows it.

const chosen = {
  /** An operator, a task, a buffer or null. */
  item: null,
  /** A middle one is typical. */
  layer: layers[Math.floor((layers.length - 1) / 2)],
  trace: traces[0] ?? null,
};

const followers = [];

/** `follower` is called at once, and then with each change. */
function follow(follower) {
  followers.push(follower);
  follower({ ...chosen });
}

function choose(change) {
  Object.assign(chosen, change);
  hideTooltip();
  for (const follower of followers) follower(change);
}

const operatorOf = (item) => (item?.type === "operator" ? item : item?.operator);

function select(item) {
  const layer = operatorOf(item)?.layer ?? chosen.layer;
  choose(layer === chosen.layer ? { item } : { item, layer });
}

const linkTo = (item, label = item.name) =>
  html("button", { class: "link", onclick: () => select(item) }, label);
