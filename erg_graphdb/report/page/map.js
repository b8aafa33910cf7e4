// The map's view and its pointer input. explorer.js sets `state`.

const MAX_ZOOM = 20000;
const HIT_RADIUS_PIXELS = 14;
const MAX_CLICK_TRAVEL_PIXELS = 6;
const MARGIN = { left: 48, top: 8, right: 8, bottom: 26 };
// The coastlines are too coarse for a narrower view.
const MIN_COASTLINE_SPAN_DEGREES = 5;
const WORLD_RING = [[-1000, -1000], [1000, -1000], [1000, 1000], [-1000, 1000]];

const canvas = getElement("map"), tooltip = getElement("tooltip"), context = canvas.getContext("2d");
// A selection has `points` to zoom to, and may have a `group`, a `node`, and `paths` in a `color`.
const state = { level: null, layer: null, selection: null, getStyle: null };
const activePointers = new Map();
let view, zoom, visibleNodes = [], insetView, pendingFrame, pointerTravel;

function resetView() {
  const { low, coordinates } = state.level;
  const xAxis = getElement("x-axis").selectedIndex, yAxis = getElement("y-axis").selectedIndex;
  const [xSpan, ySpan] = [xAxis, yAxis].map((axis) => data.high[axis] - low[axis]);
  const width = canvas.clientWidth - MARGIN.left - MARGIN.right;
  const naturalHeight = data.aspect ? (width * data.aspect * ySpan) / xSpan : 70 * ySpan;
  const height = Math.round(Math.min(570, 1.2 * width, Math.max(Math.min(400, 0.8 * width), naturalHeight)));
  canvas.style.height = `${height + MARGIN.top + MARGIN.bottom}px`;
  const xScale = Math.min(width / xSpan, data.aspect ? height / ySpan / data.aspect : Infinity);
  const yScale = data.aspect ? xScale * data.aspect : height / ySpan;
  const x = low[xAxis] + xSpan / 2, y = low[yAxis] + ySpan / 2;
  view = { left: MARGIN.left, top: MARGIN.top, width, height, xAxis, yAxis, xs: coordinates[xAxis], ys: coordinates[yAxis], x, y, xScale, yScale };
  zoom = 1;
  requestDraw();
}

function requestDraw() {
  tooltip.hidden = true;
  pendingFrame ||= requestAnimationFrame(drawMap);
}

function drawMap() {
  pendingFrame = null;
  const { level, layer, selection, getStyle } = state, showsCommunities = layer === level.communities;
  canvas.classList.toggle("zoomed", zoom > 1);
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  drawAxes(context, view, level.lanes);
  context.beginPath();
  context.rect(view.left, view.top, view.width, view.height);
  context.clip();
  const showsCoastlines = data.coastlines.length > 0 && view.width / view.xScale > MIN_COASTLINE_SPAN_DEGREES;
  if (showsCoastlines) strokePaths(context, view, data.coastlines, "#c9cfd6", 0.7, "#f7f8f9");
  const showsAreas = showsCommunities && level.areas.length > 0 && getElement("show-areas").checked;
  if (showsAreas) drawAreas(context, view, level, selection?.group ?? null);
  // Areas extend over the sea, where they are faded so that the land stays recognisable.
  if (showsAreas && showsCoastlines) strokePaths(context, view, [WORLD_RING, ...data.coastlines], "#aab2bc", 0.7, "#ffffffa8");
  visibleNodes = findVisibleNodes(view);
  drawNodes(context, view, visibleNodes, getStyle, showsAreas ? 0.5 : 1);
  if (getElement("show-borders").checked) strokePaths(context, view, level.borders.flat(), data.colors.border, 2.5);
  if (getElement("show-links").checked) strokePaths(context, view, level.surprisingLinks.flat(), data.colors.link, 2);
  if (selection?.paths) strokePaths(context, view, selection.paths, selection.color, selection.lineWidth);
  if (selection?.node !== undefined) {
    context.beginPath();
    context.arc(toScreenX(view, view.xs[selection.node]), toScreenY(view, view.ys[selection.node]), 10, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: TEXT_COLOR, lineWidth: 3 }).stroke();
  }
  const isDense = level.structure === "intermixed" && data.aspect && visibleNodes.length > MAX_MARKER_COUNT / 2;
  insetView = isDense && showsCommunities && !selection ? drawInset(context, view, visibleNodes, getStyle) : null;
  getElement("in-view").textContent = `Nodes in view: ${formatNumber(visibleNodes.length)}.`;
}

// Centres the view on a point, clamped to the map.
function centerView(x, y) {
  const clamp = (axis, value) => Math.min(data.high[axis], Math.max(state.level.low[axis], value));
  view.x = clamp(view.xAxis, x);
  if (data.aspect) view.y = clamp(view.yAxis, y);
  requestDraw();
}

const panView = (right, down) => centerView(view.x + right / view.xScale, view.y - down / view.yScale);

// Zooms about a point of the canvas, which stays fixed.
function zoomView(requestedFactor, x = toScreenX(view, view.x), y = toScreenY(view, view.y)) {
  if (zoom * requestedFactor <= 1) return resetView();
  const factor = Math.min(requestedFactor, MAX_ZOOM / zoom);
  zoom *= factor;
  view.xScale *= factor;
  if (data.aspect) view.yScale *= factor;
  panView((x - toScreenX(view, view.x)) * (factor - 1), (y - toScreenY(view, view.y)) * (factor - 1));
}

// Zooms until the selection fills the view, and by at least `minFactor`. Outlying points are ignored.
function zoomToSelection(minFactor) {
  const { points, node } = state.selection;
  if (!points.length) return;
  const [[x, xFactor], [y, yFactor]] = [[view.xAxis, view.width / view.xScale], [view.yAxis, view.height / view.yScale]].map(([axis, span]) => {
    const values = Float64Array.from(points, (point) => point[axis]).sort(), trimmed = Math.floor(values.length / 50);
    const low = values[trimmed], high = values[values.length - 1 - trimmed];
    const center = node === undefined || !isLocated(node) ? (low + high) / 2 : state.level.coordinates[axis][node];
    return [center, (0.4 * span) / Math.max(high - center, center - low)];
  });
  const fittingFactor = Math.min(xFactor, data.aspect ? yFactor : Infinity);
  zoomView(Math.max(minFactor, Number.isFinite(fittingFactor) ? fittingFactor : 8 / zoom));
  if (zoom > 1) centerView(x, y);
}

// Returns the node nearest to a point of the canvas, with the view that shows it, or null.
function findNodeAt(x, y) {
  const isInInset = insetView && x > insetView.left && y < insetView.top + insetView.height;
  const targetView = isInInset ? insetView : view;
  let nearest = null, minSquaredDistance = HIT_RADIUS_PIXELS ** 2, colocatedCount = 0;
  for (const node of isInInset ? findVisibleNodes(insetView) : visibleNodes) {
    const squaredDistance = (toScreenX(targetView, view.xs[node]) - x) ** 2 + (toScreenY(targetView, view.ys[node]) - y) ** 2;
    if (squaredDistance > minSquaredDistance) continue;
    colocatedCount = squaredDistance === minSquaredDistance ? colocatedCount + 1 : 0;
    // Among colocated nodes, prefer one that is not dimmed.
    if (!colocatedCount || !state.getStyle(node).isBackground) nearest = node;
    minSquaredDistance = squaredDistance;
  }
  return nearest === null ? null : { node: nearest, targetView, colocatedCount };
}

function showTooltip(x, y) {
  const hit = findNodeAt(x, y);
  tooltip.hidden = !hit;
  if (!hit) return;
  getElement("ring").style.left = `${toScreenX(hit.targetView, view.xs[hit.node])}px`;
  getElement("ring").style.top = `${toScreenY(hit.targetView, view.ys[hit.node])}px`;
  const others = hit.colocatedCount ? `\nand ${hit.colocatedCount} more at this location` : "";
  tooltip.replaceChildren(createElement("b", getNodeName(hit.node)), describeNode(state.level, hit.node), others);
  const computeOffset = (position, size, limit) => `${Math.max(0, position + 14 + size > limit ? position - 14 - size : position + 14)}px`;
  tooltip.style.left = computeOffset(x, tooltip.offsetWidth, canvas.clientWidth);
  tooltip.style.top = computeOffset(y, tooltip.offsetHeight, canvas.clientHeight);
}

canvas.onwheel = (event) => {
  // When the whole map is in view, the wheel scrolls the page.
  if (zoom === 1 && event.deltaY >= 0) return;
  event.preventDefault();
  zoomView(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.003)), event.offsetX, event.offsetY);
};
canvas.ondblclick = (event) => zoomView(2, event.offsetX, event.offsetY);
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointerTravel = activePointers.size ? Infinity : 0;
  activePointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
};
canvas.onpointermove = (event) => {
  const previous = activePointers.get(event.pointerId), current = { x: event.offsetX, y: event.offsetY };
  if (!previous) return showTooltip(current.x, current.y);
  const measureDistance = (first, second) => Math.hypot(first.x - second.x, first.y - second.y);
  const other = [...activePointers.values()].find((pointer) => pointer !== previous);
  activePointers.set(event.pointerId, current);
  pointerTravel += measureDistance(current, previous);
  if (other) zoomView(measureDistance(current, other) / (measureDistance(previous, other) || 1), other.x, other.y);
  else panView(previous.x - current.x, previous.y - current.y);
};
canvas.onpointerup = (event) => {
  if (!activePointers.delete(event.pointerId) || pointerTravel > MAX_CLICK_TRAVEL_PIXELS) return;
  const hit = findNodeAt(event.offsetX, event.offsetY);
  if (hit) selectNode(hit.node);
  else setSelection(null);
};
canvas.onpointercancel = (event) => activePointers.delete(event.pointerId);
canvas.onmouseleave = () => (tooltip.hidden = true);
getElement("zoom-in").onclick = () => (state.selection ? zoomToSelection(zoom === 1 ? 1.5 : 2) : zoomView(2));
getElement("zoom-out").onclick = () => zoomView(0.5);
getElement("x-axis").onchange = getElement("y-axis").onchange = resetView;
for (const name of ["areas", "borders", "links"]) getElement(`show-${name}`).onchange = requestDraw;
onresize = () => canvas.clientWidth !== view.width + MARGIN.left + MARGIN.right && resetView();
