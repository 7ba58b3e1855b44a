// What the GPU's memory and an SM's hold, and where each scratch buffer lies while it lives.

function drawBudget(title, capacity, amounts) {
  const parts = amounts
    .map(([name, bytes], index) => ({ name, bytes, colour: `hue${index}` }))
    .filter(({ bytes }) => bytes > 0);
  const total = sum(parts, ({ bytes }) => bytes);
  const isEnlarged = total < capacity / 20;
  const track = bar(
    parts.map(({ colour, bytes }) => [colour, bytes]),
    isEnlarged ? total : Math.max(total, capacity),
    total > capacity ? capacity : null,
  );
  track.classList.add("track");
  const verdict = total > capacity ? ", which does not fit" : isEnlarged ? ", shown enlarged" : "";
  return [
    html("h3", {}, `${title}: ${size(total)} of ${size(capacity)}${verdict}`),
    track,
    html(
      "div",
      { class: "legend" },
      legend(parts.map(({ colour, name, bytes }) => [colour, `${name} ${size(bytes)}`])),
    ),
  ];
}

/** The first and the last operator that use a buffer. */
function lifeOf(buffer) {
  const users = [...buffer.writers, ...buffer.readers].sort((a, b) => a.index - b.index);
  return [users[0], users.at(-1)];
}

function layersInArena() {
  const place = layers.indexOf(chosen.layer);
  return byId("arena-whole").checked ? layers : layers.slice(Math.max(place - 1, 0), place + 2);
}

// The prompt plan's buffers lie after those of a decode step.
function endOf(planned) {
  return planned.reduce((end, { offset, bytes }) => Math.max(end, offset + bytes), 0);
}

function drawArena(planned) {
  const shown = layersInArena();
  const [begin, end] = [shown[0].operators[0].index, shown.at(-1).operators.at(-1).index + 1];
  const operator = operatorOf(chosen.item);
  const marked = [chosen.item, ...(operator?.reads ?? []), ...(operator?.writes ?? [])];
  const width = Math.max(byId("arena-drawing").clientWidth, 400);
  const [left, top, height] = [72, 12, 280];
  const x = (index) => left + (width - left - 12) * clamp((index - begin) / (end - begin), 0, 1);
  const span = endOf(planned);
  const y = (offset) => top + height * (1 - offset / span);
  const rectangles = planned.map((buffer) => {
    const [first, last] = lifeOf(buffer);
    if (last.index < begin || first.index >= end) return null;
    const [across, up] = [x(last.index + 1) - x(first.index), y(0) - y(buffer.bytes)];
    return svg("rect", {
      class: marked.includes(buffer) ? "buffer selected" : "buffer",
      x: x(first.index),
      y: y(buffer.offset + buffer.bytes),
      width: Math.max(across - 0.5, 1),
      height: Math.max(up - 0.5, 1),
      style: { fill: paint(first.colour) },
      onclick: () => select(buffer),
      ...tipped(() => [buffer.name, `${size(buffer.bytes)} at ${size(buffer.offset)}`]),
    });
  });
  const offsets = [0, 0.25, 0.5, 0.75, 1].map((share) => {
    const level = y(share * span);
    return [
      svg("path", { class: "rule", d: `M${left} ${level}H${x(end)}` }),
      svg("text", { class: "quiet", x: 6, y: level + 4 }, size(share * span)),
    ];
  });
  let free = 0;
  const names = shown.map((layer) => {
    const start = x(layer.operators[0].index);
    if (start < free || start > width - 60) return null;
    free = start + 7 * layer.name.length + 14;
    return [
      svg("path", { class: "rule", d: `M${start} ${y(0)}v18` }),
      svg("text", { class: "quiet", x: start + 3, y: y(0) + 16 }, layer.name),
    ];
  });
  const drawing = { width, height: top + height + 26 };
  fill("arena-drawing", svg("svg", drawing, offsets, names, rectangles));
}

function showArena() {
  const planned = buffers.filter((buffer) => buffer.kind === "scratch" && lifeOf(buffer)[0]);
  byId("arena").hidden = planned.length === 0;
  if (planned.length === 0) return;
  fill(
    "arena-summary",
    `This step's arena of ${size(endOf(planned))} holds ${counted(planned.length, "buffer")} of ` +
      `${size(sum(planned, ({ bytes }) => bytes))} in all. Each rectangle is one: across, the ` +
      "operators from its first use to its last; up, its place in the arena. It has the colour " +
      "of the operator that writes it." +
      (isNetwork ? "" : ` Buffers have room for a step of ${counted(facts.max_rows, "row")}.`),
  );
  const redraw = () => drawArena(planned);
  byId("arena-whole").checked = !isDeep;
  byId("arena-whole").addEventListener("change", redraw);
  addEventListener("resize", redraw);
  follow(redraw);
}

function showMemory() {
  const { memory } = data;
  fill(
    "memory-bars",
    drawBudget("GPU memory", memory.capacity, [
      ["weights", memory.weights],
      ["KV cache at this batch and context", memory.cache],
      ["scratch", memory.arena],
      [isNetwork ? "inputs and outputs" : "outputs", memory.ports],
      ["rotary tables, at most", memory.rotary],
      [`queues, events${facts.tensor_parallel > 1 ? ", inboxes" : ""}`, memory.tables],
    ]),
    drawBudget("Shared memory of each SM", memory.shared_capacity, [
      ["ring that weights stream through", memory.ring],
      ["the running task", facts.shared_bytes - memory.ring],
    ]),
  );
  showArena();
}
