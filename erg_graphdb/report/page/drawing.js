// Canvas drawing. A `view` has a box in pixels (left, top, width, height), the two axes shown
// (xAxis, yAxis), the nodes' coordinates on them (xs, ys), the coordinates of its centre (x, y)
// and its pixels per unit (xScale, yScale).

const MAX_MARKER_COUNT = 25000;
const INSET_NODE_COUNT = 700;
const PIXEL_SIZE = 2;
const SHADE_COUNT = 5;
const DIMMED_COLOR = "#dfe3e8";
const TEXT_COLOR = "#1c2430";
const MARKER_VERTICES = {
  "^": [[0, -1.35], [1.25, 0.9], [-1.25, 0.9]],
  v: [[0, 1.35], [1.25, -0.9], [-1.25, -0.9]],
  s: [[-0.9, -0.9], [0.9, -0.9], [0.9, 0.9], [-0.9, 0.9]],
  D: [[0, -1.25], [1.25, 0], [0, 1.25], [-1.25, 0]],
};

const toScreenX = (view, x) => view.left + view.width / 2 + (x - view.x) * view.xScale;
const toScreenY = (view, y) => view.top + view.height / 2 - (y - view.y) * view.yScale;

function drawMarker(context, marker, x, y, radius) {
  context.beginPath();
  if (marker === "o") context.arc(x, y, radius, 0, 2 * Math.PI);
  else for (const [dx, dy] of MARKER_VERTICES[marker]) context.lineTo(x + dx * radius, y + dy * radius);
  context.fill();
}

// `emphasis` is 1 for a certain node and 0 for even odds.
function createStyle(color, marker, emphasis, isBackground) {
  const [r, g, b] = [1, 3, 5]
    .map((start) => parseInt(color.slice(start, start + 2), 16))
    .map((value) => Math.round(value + (255 - value) * 0.6 * (1 - emphasis)));
  const pixel = (255 << 24) | (b << 16) | (g << 8) | r;
  return { color: `rgb(${r},${g},${b})`, pixel, size: Math.sqrt(0.4 + 0.6 * emphasis), marker, isBackground };
}

// Returns a function from a node to its style. All but `selectedGroup`, if there is one, are dimmed.
function createStyler(level, layer, selectedGroup) {
  const cache = [], percents = layer === level.communities && level.percents;
  const dimmed = { ...createStyle(DIMMED_COLOR, "o", 1, true), size: 0.7 };
  const ungrouped = createStyle(data.colors.none, "o", 0.3, true);
  return (node) => {
    const group = layer.codes[node] - 1;
    if (selectedGroup !== null && group !== selectedGroup) return dimmed;
    if (group < 0) return ungrouped;
    const emphasis = percents && percents[node] ? Math.max(0, (percents[node] - 1) / 50 - 1) : 1;
    const shade = Math.round(emphasis * (SHADE_COUNT - 1));
    return (cache[group * SHADE_COUNT + shade] ??= createStyle(layer.colors[group], layer.markers[group], shade / (SHADE_COUNT - 1), false));
  };
}

function findVisibleNodes(view) {
  const { xs, ys } = view;
  const halfWidth = view.width / 2 / view.xScale, halfHeight = view.height / 2 / view.yScale;
  const nodes = new Uint32Array(nodeCount);
  let count = 0;
  for (let node = 0; node < nodeCount; node++) {
    if (Math.abs(xs[node] - view.x) < halfWidth && Math.abs(ys[node] - view.y) < halfHeight) nodes[count++] = node;
  }
  return nodes.subarray(0, count);
}

function drawNodes(context, view, nodes, getStyle, scale = 1) {
  // Background and foreground are drawn separately, so that a small selection stays visible.
  for (const isBackground of [true, false]) {
    const subset = nodes.filter((node) => getStyle(node).isBackground === isBackground);
    if (subset.length > MAX_MARKER_COUNT) {
      drawPixels(context, view, subset, getStyle);
      continue;
    }
    const spacing = Math.sqrt((view.width * view.height) / (isBackground ? nodes : subset).length);
    const radius = Math.max(1, scale * Math.min(4.5, 0.26 * spacing));
    for (const node of subset) {
      const style = getStyle(node);
      context.fillStyle = style.color;
      drawMarker(context, style.marker, toScreenX(view, view.xs[node]), toScreenY(view, view.ys[node]), radius * style.size);
    }
  }
}

// Each pixel shows one of its nodes, because a blend would be the colour of no group.
function drawPixels(context, view, nodes, getStyle) {
  const width = Math.ceil(view.width / PIXEL_SIZE), height = Math.ceil(view.height / PIXEL_SIZE);
  const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < nodes.length; i++) {
    const column = ((toScreenX(view, view.xs[nodes[i]]) - view.left) / PIXEL_SIZE) | 0;
    const row = ((toScreenY(view, view.ys[nodes[i]]) - view.top) / PIXEL_SIZE) | 0;
    pixels[row * width + column] = getStyle(nodes[i]).pixel;
  }
  const buffer = new OffscreenCanvas(width, height);
  buffer.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(buffer, view.left, view.top, width * PIXEL_SIZE, height * PIXEL_SIZE);
}

// Magnifies the centre of a crowded view, so that single nodes are visible. Returns the inset's view.
function drawInset(context, view, nodes, getStyle) {
  const { xs, ys } = view, sample = nodes.subarray(0, MAX_MARKER_COUNT);
  const measureOffset = (node, x, y) => Math.max(Math.abs(xs[node] - x) * view.xScale, Math.abs(ys[node] - y) * view.yScale);
  const center = sample.reduce((best, node) => (measureOffset(node, view.x, view.y) < measureOffset(best, view.x, view.y) ? node : best));
  const x = xs[center], y = ys[center];
  const offsets = Float32Array.from(sample, (node) => measureOffset(node, x, y)).sort();
  const halfSize = offsets[Math.ceil((INSET_NODE_COUNT * sample.length) / nodes.length)];
  const side = Math.min(240, view.width / 3);
  if (!halfSize || halfSize > side / 4) return null;

  const factor = side / 2 / halfSize, left = view.left + view.width - side - 10, top = view.top + 10;
  const inset = { ...view, left, top, width: side, height: side, x, y, xScale: view.xScale * factor, yScale: view.yScale * factor };
  context.strokeStyle = TEXT_COLOR;
  context.lineWidth = 1.5;
  context.beginPath();
  context.rect(toScreenX(view, x) - halfSize, toScreenY(view, y) - halfSize, 2 * halfSize, 2 * halfSize);
  context.moveTo(toScreenX(view, x) + halfSize, toScreenY(view, y) - halfSize);
  context.lineTo(left, top + side);
  context.stroke();
  context.fillStyle = "#fff";
  context.fillRect(left - 4, top - 4, side + 8, side + 8);
  drawNodes(context, inset, findVisibleNodes(inset), getStyle);
  context.strokeRect(left - 4, top - 4, side + 8, side + 8);
  return inset;
}

function strokePaths(context, view, paths, color, width, fillColor = null) {
  context.beginPath();
  for (const path of paths) {
    path.forEach((point, i) => context[i ? "lineTo" : "moveTo"](toScreenX(view, point[view.xAxis]), toScreenY(view, point[view.yAxis])));
  }
  if (fillColor) {
    context.fillStyle = fillColor;
    context.fill("evenodd");
  }
  Object.assign(context, { strokeStyle: color, lineWidth: width, lineJoin: "round", lineCap: "round" });
  context.stroke();
}

function drawAreas(context, view, level, selectedGroup) {
  level.areas.forEach((rings, group) => {
    const color = selectedGroup === null || group === selectedGroup ? level.communities.colors[group] : DIMMED_COLOR;
    strokePaths(context, view, rings, "#fff", 1, `${color}55`);
  });
}

// Returns round values and their labels, at least `gap` pixels apart, along one side of the view.
function computeTicks(axis, center, pixels, scale, gap) {
  const power = 10 ** Math.floor(Math.log10(gap / scale));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor * scale >= gap * 0.99);
  const start = Math.ceil((center - pixels / 2 / scale) / step), stop = Math.floor((center + pixels / 2 / scale) / step) + 1;
  return Array.from({ length: stop - start }, (_, i) => (start + i) * step)
    .filter((value) => value >= data.low[axis] && value <= data.high[axis])
    .map((value) => [value, formatCoordinate(axis, value, step)]);
}

function drawAxes(context, view, lanes) {
  Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: "#566170", textBaseline: "middle", textAlign: "center" });
  for (const [x, text] of computeTicks(view.xAxis, view.x, view.width - 60, view.xScale, 80)) {
    context.fillText(text, toScreenX(view, x), view.top + view.height + 12);
  }
  context.textAlign = "right";
  const ticks = data.aspect
    ? computeTicks(view.yAxis, view.y, view.height - 10, view.yScale, 50)
    : lanes.map((name, lane) => [-lane, name.length > 7 ? `${name.slice(0, 6)}…` : name]);
  for (const [y, text] of ticks) context.fillText(text, view.left - 4, toScreenY(view, y), view.left - 6);
}
