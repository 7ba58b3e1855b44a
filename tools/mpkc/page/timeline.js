// Each SM's tasks over time, on a canvas, under a strip that shows which part is in view.

const GUTTER = 58;
const LANE = { height: 19, layers: 20, operators: 40, path: 60 };
const ROWS_TOP = 86;
const ROW_HEIGHT = clamp(Math.floor(540 / facts.workers), 3, 24);
const OVERVIEW_HEIGHT = 36;
const SHORTEST_VIEW = 100;
/** With more of the path's phases in view, its line would hide the tasks. */
const MOST_JOINED_PHASES = 400;

/** The phases, which are in order, that reach into a span. */
function phasesWithin(phases, { begin, end }) {
  const firstWhere = (holds) => {
    let [low, high] = [0, phases.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (holds(phases[middle])) high = middle;
      else low = middle + 1;
    }
    return low;
  };
  return phases.slice(
    firstWhere((phase) => phase.end > begin),
    firstWhere((phase) => phase.begin > end),
  );
}

/** A canvas on which x is time. */
class Plot {
  constructor(canvas, height, span) {
    const style = getComputedStyle(canvas);
    const colours = new Map();
    this.colour = (name) =>
      colours.get(name) ?? colours.set(name, style.getPropertyValue(`--${name}`).trim()).get(name);
    this.span = span;
    this.width = Math.max(canvas.clientWidth - GUTTER, 1);
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
  }

  /** It stays near the canvas, however far away the time is. */
  x(time) {
    const { begin, end } = this.span;
    return GUTTER + clamp(((time - begin) / (end - begin)) * this.width, 0, this.width);
  }

  text(words, x, y, colour = "quiet") {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillText(words, x, y);
  }

  box({ begin, end }, top, height, colour) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(this.x(begin), top, Math.max(this.x(end) - this.x(begin), 1), height);
  }

  outline({ begin, end }, top, height) {
    this.pen.strokeStyle = this.colour("text");
    this.pen.lineWidth = 2;
    this.pen.strokeRect(this.x(begin), top, this.x(end) - this.x(begin), height);
  }

  /** A box in a lane, with the first of the names that fits. */
  label(span, top, names) {
    const [left, right] = [this.x(span.begin), this.x(span.end)];
    if (right - left < 2) return;
    this.pen.fillStyle = this.colour("line");
    this.pen.fillRect(left, top, right - left - 1, LANE.height);
    const name = names.find((words) => this.pen.measureText(words).width + 6 < right - left);
    if (name) this.text(name, left + 3, top + LANE.height / 2, "text");
  }

  /**
   * A pixel may hold many phases, so each adds its colour by the share that it covers. Rectangles
   * would be slower, and the last one drawn would win.
   */
  rows(rows, top, height, colourOf, strengthOf) {
    const columns = Math.ceil(this.width * devicePixelRatio);
    const scale = columns / (this.span.end - this.span.begin);
    const image = new ImageData(columns, rows.length);
    const values = new Map();
    const valueOf = (name) =>
      values.get(name) ?? values.set(name, parseInt(this.colour(name).slice(1), 16)).get(name);
    rows.forEach((phases, row) => {
      const sums = new Float32Array(4 * columns);
      for (const phase of phasesWithin(phases, this.span)) {
        const left = Math.max((phase.begin - this.span.begin) * scale, 0);
        const right = Math.min((phase.end - this.span.begin) * scale, columns);
        const [value, strength] = [valueOf(colourOf(phase)), strengthOf(phase)];
        for (let x = Math.floor(left); x < right; ++x) {
          const share = (Math.min(right, x + 1) - Math.max(left, x)) * strength;
          sums[4 * x] += share * (value >> 16);
          sums[4 * x + 1] += share * ((value >> 8) & 255);
          sums[4 * x + 2] += share * (value & 255);
          sums[4 * x + 3] += share;
        }
      }
      for (let place = 0; place < sums.length; ++place)
        image.data[row * sums.length + place] =
          place % 4 === 3 ? 255 * sums[place] : sums[place] / sums[place | 3];
    });
    const sheet = html("canvas", { width: columns, height: rows.length });
    sheet.getContext("2d").putImageData(image, 0, 0);
    this.pen.imageSmoothingEnabled = height < rows.length;
    this.pen.drawImage(sheet, GUTTER, top, this.width, height);
  }
}

const rowTop = (sm) => ROWS_TOP + sm * ROW_HEIGHT;
const rowsOf = (trace) =>
  Array.from({ length: facts.workers }, (_, sm) => trace.bySm.get(sm) ?? []);
const colouredByOperator = () => byId("colouring").value === "operator";
const phaseColour = ({ task, activity }) =>
  colouredByOperator() && activity !== WAITING ? task.operator.colour : activities[activity];

/** The tasks that keep their colour while something is selected, or null for all. */
function tasksInFocus({ item }) {
  if (item?.type === "task") return new Set([item, ...signallersOf([item])]);
  return item?.type === "operator" ? new Set(item.tasks) : null;
}

/** The last part of a path that is no number, without what ONNX exporters append. */
const lastWordOf = (name) =>
  name
    .replace(/_output_\d+$/, "")
    .split(/[./]/)
    .findLast((part) => /\D/.test(part)) ?? name;

function drawAxis(plot) {
  const { begin, end } = plot.span;
  const least = ((end - begin) * 110) / plot.width;
  const power = 10 ** Math.floor(Math.log10(least));
  const pitch = [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
  const digits = clamp(Math.ceil(-Math.log10(pitch / 1e3)), 0, 3);
  for (let time = Math.ceil(begin / pitch) * pitch; time < end; time += pitch) {
    plot.box({ begin: time, end: time }, 4, 14, "quiet");
    plot.text(`${decimal(time / 1e3, digits)} µs`, plot.x(time) + 4, 11);
  }
}

function drawLanes(plot, trace) {
  plot.text("layer", 6, LANE.layers + 10);
  for (const [layer, span] of trace.layerSpans)
    plot.label(span, LANE.layers, [layer.name, layer.name.match(/\d+/)?.[0] ?? ""]);
  plot.text("critical", 6, LANE.operators + 13, "path");
  plot.text("path", 6, LANE.path + 7, "path");
  const stretches = [];
  for (const { task, begin, end } of phasesWithin(trace.path, plot.span)) {
    if (stretches.at(-1)?.operator === task.operator) stretches.at(-1).end = end;
    else stretches.push({ operator: task.operator, begin, end });
  }
  for (const stretch of stretches) {
    const name = tail(stretch.operator.name, 80);
    const word = lastWordOf(name);
    plot.label(stretch, LANE.operators, [name, word, `${word.slice(0, 3)}…`]);
  }
  plot.rows([trace.path], LANE.path, LANE.height, phaseColour, () => 1);
}

function drawPath(plot, trace) {
  const phases = phasesWithin(trace.path, plot.span);
  const middle = (phase) => rowTop(phase.task.sm) + ROW_HEIGHT / 2;
  const { pen } = plot;
  pen.beginPath();
  for (const phase of phases) {
    if (phases.length > MOST_JOINED_PHASES) pen.moveTo(plot.x(phase.begin), middle(phase));
    // A hand-over slants from the SM that signalled to the one that waited.
    else if (phase.activity !== WAITING || phase === phases[0])
      pen.lineTo(plot.x(phase.begin), middle(phase));
    pen.lineTo(plot.x(phase.end), middle(phase));
  }
  pen.lineJoin = "round";
  for (const [colour, width] of [["page", 3.5], ["path", 2]]) {
    pen.strokeStyle = plot.colour(colour);
    pen.lineWidth = width;
    pen.stroke();
  }
}

function drawTasks(plot, trace) {
  const focus = tasksInFocus(chosen);
  const strengthOf = ({ task, activity }) =>
    (focus && !focus.has(task) ? 0.3 : 1) * (activity === WAITING ? 0.7 : 1);
  plot.rows(rowsOf(trace), ROWS_TOP, facts.workers * ROW_HEIGHT, phaseColour, strengthOf);
  const every = 2 ** Math.max(Math.ceil(Math.log2(18 / ROW_HEIGHT)), 0);
  for (let sm = 0; sm < facts.workers; sm += every) {
    plot.text(`SM ${sm}`, 6, rowTop(sm) + ROW_HEIGHT / 2);
    plot.box(plot.span, rowTop(sm), 1, "page");
  }
  drawPath(plot, trace);
  const own = trace.byTask.get(chosen.item);
  if (own)
    plot.outline({ begin: own[0].begin, end: own.at(-1).end }, rowTop(chosen.item.sm), ROW_HEIGHT);
}

class Timeline {
  constructor() {
    this.canvas = byId("rows");
    this.overview = byId("overview");
    this.view = { begin: 0, end: chosen.trace.end };
    this.frame = null;
  }

  get length() {
    return this.view.end - this.view.begin;
  }

  show(begin, wanted) {
    const whole = chosen.trace.end;
    const length = clamp(wanted, Math.min(SHORTEST_VIEW, whole), whole);
    const start = clamp(begin + (wanted - length) / 2, 0, whole - length);
    this.view = { begin: start, end: start + length };
    this.redraw();
  }

  showAround({ begin, end }) {
    this.show(begin - 0.1 * (end - begin), 1.2 * (end - begin));
  }

  zoom(factor, fixed = this.view.begin + this.length / 2) {
    const allowed = Math.max(factor, SHORTEST_VIEW / this.length);
    this.show(fixed - (fixed - this.view.begin) * allowed, this.length * allowed);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.frame = null;
    const { trace } = chosen;
    const plot = new Plot(this.canvas, rowTop(facts.workers) + 6, this.view);
    drawAxis(plot);
    drawLanes(plot, trace);
    drawTasks(plot, trace);
    const whole = new Plot(this.overview, OVERVIEW_HEIGHT, { begin: 0, end: trace.end });
    whole.text("step", 6, OVERVIEW_HEIGHT / 2);
    whole.rows([trace.path], 5, OVERVIEW_HEIGHT - 10, phaseColour, () => 1);
    whole.outline(this.view, 2, OVERVIEW_HEIGHT - 4);
    const [begin, end] = [this.view.begin, this.view.end].map(duration);
    fill("timeline-range", `${begin} to ${end}, ${step.timing}`);
  }

  /** How far along the plot a pointer is, from 0 to 1. */
  shareAt(event) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return (event.clientX - left - GUTTER) / (width - GUTTER);
  }

  timeAt(event) {
    return this.view.begin + this.shareAt(event) * this.length;
  }

  phaseAt(event) {
    const y = event.clientY - this.canvas.getBoundingClientRect().top;
    if (y < LANE.operators || this.shareAt(event) < 0) return undefined;
    const { path, bySm } = chosen.trace;
    const phases = y < ROWS_TOP ? path : bySm.get(Math.floor((y - ROWS_TOP) / ROW_HEIGHT));
    const time = this.timeAt(event);
    return phasesWithin(phases ?? [], { begin: time, end: time })[0];
  }

  hover(event) {
    const phase = this.phaseAt(event);
    if (!phase) return hideTooltip();
    const { task, activity, begin, end } = phase;
    showTooltip(event, [
      task.name,
      `SM ${task.sm}, ${activities[activity]} for ${duration(end - begin)}`,
      chosen.trace.pathByTask.has(task) && "This task is on the critical path",
    ]);
  }

  /** A task that is clicked stays under the pointer, though the graph above may change. */
  pick(event) {
    const top = () => this.canvas.getBoundingClientRect().top;
    const [view, before] = [this.view, top()];
    select(this.phaseAt(event)?.task ?? null);
    this.view = view;
    scrollBy(0, top() - before);
  }

  listenToPointer() {
    let drag = null;
    // A double click's own clicks select, which it undoes.
    let earlier = null;
    filled(this.canvas, {
      onpointerdown: (event) => {
        if (event.button !== 0) return;
        drag = { x: event.clientX, time: this.timeAt(event), hasMoved: false };
        this.canvas.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => {
        if (!this.canvas.hasPointerCapture(event.pointerId)) return this.hover(event);
        drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 3;
        if (!drag.hasMoved) return;
        hideTooltip();
        this.show(drag.time - this.shareAt(event) * this.length, this.length);
      },
      onclick: (event) => {
        if (event.detail === 1) earlier = chosen.item;
        if (drag?.hasMoved === false) this.pick(event);
      },
      onpointerleave: hideTooltip,
      ondblclick: (event) => {
        const { view } = this;
        choose({ item: earlier });
        this.view = view;
        this.zoom(event.shiftKey ? 3 : 1 / 3, this.timeAt(event));
      },
      // A plain scroll belongs to the page. A pinch arrives as Ctrl+scroll.
      onwheel: (event) => {
        if (event.ctrlKey || event.metaKey)
          this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeAt(event));
        else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
          this.show(this.view.begin + (event.deltaX / 1000) * this.length, this.length);
        else return;
        event.preventDefault();
      },
    });
    const centre = (event) =>
      this.show(this.shareAt(event) * chosen.trace.end - this.length / 2, this.length);
    filled(this.overview, {
      onpointerdown: (event) => {
        this.overview.setPointerCapture(event.pointerId);
        centre(event);
      },
      onpointermove: (event) => this.overview.hasPointerCapture(event.pointerId) && centre(event),
    });
  }

  listenToKeys() {
    const move = (share) => this.show(this.view.begin + share * this.length, this.length);
    const actions = new Map([
      ["ArrowLeft", () => move(-0.2)],
      ["ArrowRight", () => move(0.2)],
      ["+", () => this.zoom(0.5)],
      ["=", () => this.zoom(0.5)],
      ["-", () => this.zoom(2)],
      ["0", () => this.show(0, chosen.trace.end)],
    ]);
    this.canvas.addEventListener("keydown", (event) => {
      if (!actions.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      actions.get(event.key)();
      event.preventDefault();
    });
    for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["zoom-all", "0"]])
      byId(id).addEventListener("click", actions.get(key));
  }

  /** Brings the selection into view, at the scale of its layer. */
  reveal({ item, layer, trace }) {
    const someTasks = item?.type === "task" ? [item] : item?.tasks;
    const span = someTasks && chosen.trace.spanOf(someTasks);
    if (span ? span.end < this.view.begin || span.begin > this.view.end : layer && !trace) {
      const { begin, end } = chosen.trace.layerSpans.get(chosen.layer);
      this.showAround({
        begin: Math.min(begin, span?.begin ?? begin),
        end: Math.max(end, span?.end ?? end),
      });
    } else this.show(this.view.begin, this.length);
  }
}

function showTimelineLegend() {
  const colours = colouredByOperator()
    ? chosen.layer.operators.map(({ colour, role }) => [colour, tail(role, 40)])
    : activities.filter((name) => name !== "waiting").map((name) => [name, name]);
  colours.push(["waiting", "waiting"], ["path", "critical path"]);
  fill("timeline-legend", legend([...colours, [null, "In a gap, an SM signals or has finished."]]));
}

function showTimeline() {
  const timeline = new Timeline();
  timeline.listenToPointer();
  timeline.listenToKeys();
  fill("gpu", traces.map((_, rank) => html("option", {}, String(rank))));
  byId("gpu-choice").hidden = traces.length === 1;
  byId("gpu").addEventListener("change", (event) => choose({ trace: traces[event.target.value] }));
  byId("colouring").addEventListener("change", () => choose({}));
  addEventListener("resize", () => timeline.redraw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => timeline.redraw());
  follow((change) => {
    timeline.reveal(change);
    showTimelineLegend();
  });
  if (isDeep) timeline.showAround(chosen.trace.layerSpans.get(chosen.layer));
  timeline.draw();
}
