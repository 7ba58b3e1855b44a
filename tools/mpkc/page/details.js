// The panel that describes what is selected.

/** Pairs that are false are left out. */
const definitions = (pairs) =>
  html(
    "dl",
    {},
    pairs.filter(Boolean).map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
  );

const listing = (heading, entries) =>
  entries.length > 0 && [
    html("h3", {}, heading),
    html("ul", {}, entries.map((entry) => html("li", {}, entry))),
  ];

const linksTo = (items) => items.map((item) => linkTo(item));
const remark = (words) => html("span", { class: "quiet" }, ` ${words}`);

function describeTimes(heading, times) {
  if (sum(times) === 0) return null;
  const parts = byActivity(times);
  return [
    html("h3", {}, `${heading}: ${duration(sum(times))}, ${step.timing}`),
    bar(parts, sum(times)),
    html(
      "div",
      { class: "legend" },
      legend(parts.map(([name, time]) => [name, `${name} ${duration(time)}`])),
    ),
  ];
}

function describeShare(someOperators) {
  const bytes = sum(someOperators, (operator) => operator.floor_bytes);
  const floor = timeToRead(bytes);
  return [
    ["Tasks", decimal(sum(someOperators, (operator) => operator.tasks.length))],
    ["Must move", size(bytes)],
    floor !== null && ["Floor", duration(floor)],
  ];
}

function describeLayer(layer) {
  return [
    definitions(describeShare(layer.operators)),
    isTimed && describeTimes("On the critical path", chosen.trace.onPath(layer.operators)),
    listing("Operators", linksTo(layer.operators)),
  ];
}

function describeOperator(operator) {
  const idle = operator.tasks.filter((task) => task.isIdle).length;
  const sized = (someBuffers) =>
    someBuffers.map((buffer) => [linkTo(buffer), remark(`${buffer.kind}, ${bytesOf(buffer)}`)]);
  const chip = (task) => {
    const kind = chosen.trace?.pathByTask.has(task) ? "critical" : task.isIdle ? "idle" : "";
    return html("button", { class: kind, onclick: () => select(task) }, String(task.number));
  };
  return [
    definitions([
      ["Kind", operator.kind],
      ["In", operator.layer.name],
      ["SMs", decimal(new Set(operator.tasks.map((task) => task.sm)).size)],
      ...describeShare([operator]),
      idle > 0 && ["Idle tasks", decimal(idle)],
    ]),
    isTimed && describeTimes("On the critical path", chosen.trace.onPath([operator])),
    listing("Waits for", linksTo(operatorsOf(signallersOf(operator.tasks)))),
    listing("Reads", sized(operator.reads)),
    listing("Writes", sized(operator.writes)),
    html("h3", {}, "Tasks"),
    html("div", { class: "chips" }, operator.tasks.map(chip)),
  ];
}

function describeEvent(event, what, others) {
  const entries = [...groupBy(others, (task) => task.operator)].map(([operator, own]) =>
    own.length === 1 ? linkTo(own[0]) : [linkTo(operator), remark(counted(own.length, "task"))],
  );
  return [
    `Event ${event.index}${event.crossesGpus ? " of all GPUs" : ""}, ${what}`,
    html("ul", {}, entries.map((entry) => html("li", {}, entry))),
  ];
}

function describeTask(task) {
  const { trace } = chosen;
  const span = trace?.spanOf([task]);
  const endOf = (other) => trace?.byTask.get(other)?.at(-1).end ?? 0;
  const last = signallersOf([task])
    .filter((other) => span && endOf(other) > 0 && endOf(other) <= span.begin)
    .sort((a, b) => endOf(b) - endOf(a))[0];
  const queue = tasks.filter((other) => other.sm === task.sm);
  const place = queue.indexOf(task);
  const [a, b, c, d] = task.tile;
  return [
    definitions([
      ["Operator", linkTo(task.operator)],
      ["SM", `${task.sm}, as task ${place + 1} of ${queue.length}`],
      ["Tile", `[${a}, ${b}) × [${c}, ${d})`],
      task.isIdle && ["Idle", "It has no work in this step"],
      span && ["Works", `from ${duration(span.begin)} to ${duration(span.end)}`],
      last && ["Last signal", linkTo(last)],
      place > 0 && ["Previous", linkTo(queue[place - 1])],
      place + 1 < queue.length && ["Next", linkTo(queue[place + 1])],
    ]),
    isTimed && describeTimes("On its SM", timesOf(trace.byTask.get(task) ?? [])),
    isTimed && describeTimes("On the critical path", timesOf(trace.pathByTask.get(task) ?? [])),
    listing(
      "Waits for",
      task.waits.map(({ event, count }) =>
        describeEvent(event, `${counted(count, "signal")} from`, event.signallers),
      ),
    ),
    listing(
      "Signals",
      task.signals.map((event) => describeEvent(event, "awaited by", event.waiters)),
    ),
  ];
}

const bytesOf = (buffer) => size(buffer.bytes) + (buffer.kind === "cache" ? " a position" : "");

function describeBuffer(buffer) {
  return [
    definitions([
      ["Kind", buffer.kind],
      ["Type", `${buffer.dtype} [${buffer.shape.join(", ")}]`],
      ["Size", bytesOf(buffer)],
      buffer.offset !== null && ["Offset", decimal(buffer.offset)],
    ]),
    listing("Written by", linksTo(buffer.writers)),
    listing("Read by", linksTo(buffer.readers)),
  ];
}

function showDetails() {
  const describers = {
    layer: describeLayer,
    operator: describeOperator,
    task: describeTask,
    buffer: describeBuffer,
  };
  addEventListener("keydown", (event) => event.key === "Escape" && select(null));
  follow(() => {
    const { item } = chosen;
    byId("glossary").hidden = item !== null;
    document.querySelector("aside").scrollTop = 0;
    if (!item) return fill("details");
    fill(
      "details",
      html("button", { class: "close", onclick: () => select(null) }, "Close"),
      html("p", { class: "quiet" }, item.type),
      html("h2", {}, item.name),
      describers[item.type](item),
    );
  });
}
