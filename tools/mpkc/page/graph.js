// One layer's operators from top to bottom, with those of other layers that feed them.

const NODE = { width: 270, height: 58, padding: 9, gap: 18, pitch: 84, mostInRow: 3, letters: 33 };

/** Data edges, and waits that no chain of the others implies. */
function edgesOf(layer) {
  const edges = [];
  const ancestors = new Map();
  for (const to of layer.operators) {
    const known = new Set();
    const add = (from, kind) => {
      edges.push({ from, to, kind });
      for (const ancestor of [from, ...(ancestors.get(from) ?? [])]) known.add(ancestor);
    };
    for (const from of producersOf(to)) add(from, "data");
    for (const from of operatorsOf(signallersOf(to.tasks)).sort((a, b) => b.index - a.index))
      if (ancestors.has(from) && !known.has(from)) add(from, "order");
    ancestors.set(to, known);
  }
  return edges;
}

/** Each operator gets a slot in a row, and a narrow one in each row that its edges pass. */
function layOut(layer, edges) {
  const members = [...new Set([...edges.map((edge) => edge.from), ...layer.operators])];
  const rows = [];
  const slots = new Map();
  const addSlot = (operator, row, width, above) => {
    const slot = { row, width, above };
    (rows[row] ??= []).push(slot);
    slots.get(operator).push(slot);
  };
  const slotIn = (operator, row) => {
    const own = slots.get(operator);
    while (own.at(-1).row < row) addSlot(operator, own.at(-1).row + 1, 0, [own.at(-1)]);
    return own[row - own[0].row];
  };
  for (const operator of members.sort((a, b) => a.index - b.index)) {
    const sources = edges.filter((edge) => edge.to === operator).map((edge) => edge.from);
    let row = most(sources, (source) => slots.get(source)[0].row + 1);
    while (rows[row]?.filter((slot) => slot.width).length >= NODE.mostInRow) ++row;
    slots.set(operator, []);
    addSlot(operator, row, NODE.width, sources.map((source) => slotIn(source, row - 1)));
  }

  const wanted = ({ above }) => (above.length ? sum(above, ({ x }) => x) / above.length : 1e6);
  for (const row of rows) {
    let left = 0;
    for (const slot of row.sort((a, b) => wanted(a) - wanted(b))) {
      slot.x = left + slot.width / 2;
      slot.y = NODE.gap + slot.row * NODE.pitch;
      left += slot.width + NODE.gap;
    }
    const boxes = row.filter((slot) => slot.width);
    const middle = (boxes[0].x + boxes.at(-1).x) / 2;
    for (const slot of row) slot.x -= middle;
  }
  const width = 2 * (most(rows.flat(), (slot) => Math.abs(slot.x) + slot.width / 2) + NODE.gap);
  return { slots, width, height: (rows.length - 1) * NODE.pitch + NODE.height + 2 * NODE.gap };
}

function drawEdge({ from, to, kind }, slots) {
  const [target] = slots.get(to);
  const passed = slots.get(from).filter((slot) => slot.row < target.row);
  const reach = NODE.width / 2 - 20;
  const towards = (slot, other) => slot.x + clamp(other.x - slot.x, -reach, reach) * 0.8;
  const stops = [
    { x: towards(passed[0], passed[1] ?? target), y: passed[0].y },
    ...passed.slice(1),
    { x: towards(target, passed.at(-1)), y: target.y },
  ];
  let route = `M${stops[0].x} ${stops[0].y + NODE.height}`;
  stops.slice(1).forEach(({ x, y }, index) => {
    const middle = y - (NODE.pitch - NODE.height) / 2 - 2;
    const above = stops[index];
    route += `V${above.y + NODE.height}C${above.x} ${middle} ${x} ${middle} ${x} ${y - 5}`;
  });
  return svg("path", { class: `edge ${kind}`, d: route, "marker-end": "url(#arrow)" });
}

function drawStrip(operator) {
  const width = NODE.width - 2 * NODE.padding;
  const cell = width / facts.workers;
  const colourOf = (own) => {
    if (own.some((task) => chosen.trace?.pathByTask.has(task))) return "path";
    return own.every((task) => task.isIdle) ? "waiting" : "streaming";
  };
  const rectangle = (x, extent, colour) =>
    svg("rect", {
      class: "cell",
      x: NODE.padding + x,
      y: 42,
      width: extent,
      height: 9,
      style: { fill: paint(colour) },
    });
  return [
    rectangle(0, width, "page"),
    ...[...groupBy(operator.tasks, (task) => task.sm)].map(([sm, own]) =>
      rectangle(sm * cell, cell > 4 ? cell - 1 : cell, colourOf(own)),
    ),
  ];
}

function drawNode(operator, slot) {
  const isOutside = operator.layer !== chosen.layer;
  const time = isTimed ? sum(chosen.trace.onPath([operator])) : 0;
  const remark = isOutside
    ? `from ${operator.layer.name}`
    : `${operator.kind}, ${counted(operator.tasks.length, "task")}` +
      (time ? `, ${duration(time)}` : "");
  return svg(
    "g",
    {
      class: `node${isOutside ? " outside" : ""}${time ? " critical" : ""}`,
      transform: `translate(${slot.x - NODE.width / 2} ${slot.y})`,
      role: "button",
      tabindex: 0,
      onclick: () => select(operator),
      onkeydown: (event) => event.key === "Enter" && select(operator),
      ...tipped(() => [operator.name]),
    },
    svg("rect", { class: "box", width: NODE.width, height: NODE.height, rx: 6 }),
    svg("text", { class: "name", x: NODE.padding, y: 18 }, tail(operator.name, NODE.letters)),
    svg("text", { class: "quiet", x: NODE.padding, y: 34 }, remark),
    !isOutside && drawStrip(operator),
  );
}

/** Returns each element with the operators whose selection marks it. */
function drawLayer() {
  const edges = edgesOf(chosen.layer);
  const { slots, width, height } = layOut(chosen.layer, edges);
  const parts = [
    ...edges.map((edge) => [drawEdge(edge, slots), edge.from, edge.to]),
    ...[...slots].map(([operator, [slot]]) => [drawNode(operator, slot), operator]),
  ];
  const arrow = svg(
    "marker",
    { id: "arrow", markerUnits: "userSpaceOnUse", overflow: "visible" },
    svg("path", { d: "M-4 -1H4L0 5Z" }),
  );
  const frame = { width, height, viewBox: `${-width / 2} 0 ${width} ${height}` };
  fill("graph-drawing", svg("svg", frame, arrow, parts.map(([element]) => element)));
  return parts;
}

function showGraph() {
  // Only the first of the numbered layers spells out its name.
  const labelOf = (layer, index) => {
    const [word, ...rest] = layer.name.split(" ");
    return layers[index - 1]?.name.startsWith(`${word} `) ? rest.join(" ") : layer.name;
  };
  const chips = layers.map((layer, index) =>
    html("button", { onclick: () => choose({ layer, item: layer }) }, labelOf(layer, index)),
  );
  fill("graph-layers", chips);
  fill(
    "graph-legend",
    legend(
      [
        ["streaming", "a task"],
        ["waiting", "an idle task"],
        isTimed && ["path", "on the critical path, for the time given"],
        [null, "Solid arrows carry data; dashed ones are other waits."],
      ].filter(Boolean),
    ),
  );
  let parts = [];
  follow((change) => {
    if ("layer" in change || "trace" in change) parts = drawLayer();
    for (const [index, chip] of chips.entries())
      chip.setAttribute("aria-pressed", layers[index] === chosen.layer);
    for (const [element, ...ends] of parts)
      element.classList.toggle("selected", ends.includes(operatorOf(chosen.item)));
  });
}
