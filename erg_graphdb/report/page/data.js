// Decodes the data that document.py, level_data.py and node_data.py wrote.

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("report-data").textContent);
const nodeCount = data.nodes.count;
const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 12 });

function decompressBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// Nodes are numbered in a shuffled order, so that no group is drawn over the others.
const rowOfNode = new Uint32Array(nodeCount);
for (let i = 0, seed = 1; i < nodeCount; i++) {
  seed = (seed * 48271) % 2147483647;
  const j = seed % (i + 1);
  rowOfNode[i] = rowOfNode[j];
  rowOfNode[j] = i;
}

const ids = await decompressBase64(data.nodes.ids).json();
const names = data.nodes.names ? await decompressBase64(data.nodes.names).json() : ids;
const attributes = await decompressBase64(data.attributes).json();
const levels = await Promise.all(data.levels.map((text) => decompressBase64(text).json()));
const bytePlanes = new Uint8Array(await decompressBase64(data.nodes.table).arrayBuffer());
const getNodeId = (node) => ids[rowOfNode[node]];
const getNodeName = (node) => names[rowOfNode[node]];

const columnCache = new Map();
function getColumn(name) {
  const index = data.nodes.columns.indexOf(name);
  if (index >= 0 && !columnCache.has(name)) {
    const values = new Uint32Array(nodeCount);
    for (let byte = 0; byte < 4; byte++) {
      const start = (4 * index + byte) * nodeCount;
      for (let i = 0; i < nodeCount; i++) values[i] |= bytePlanes[start + i] << (8 * byte);
    }
    columnCache.set(name, rowOfNode.map((row) => values[row]));
  }
  return columnCache.get(name);
}

const dequantize = (axis, step) => data.low[axis] + (step / data.gridSize) * (data.high[axis] - data.low[axis]);
const nodeCoordinates = data.axes.map((_, axis) => {
  const steps = getColumn(`axis ${axis}`), values = new Float64Array(nodeCount);
  for (let i = 0; i < nodeCount; i++) values[i] = steps[i] > data.gridSize ? NaN : dequantize(axis, steps[i]);
  return values;
});
const isLocated = (node) => !Number.isNaN(nodeCoordinates[0][node]);

function decodePath(differences) {
  const points = [];
  for (let i = 0, x = 0, y = 0; i < differences.length; i += 2) {
    points.push([dequantize(0, (x += differences[i])), dequantize(1, (y += differences[i + 1]))]);
  }
  return points;
}

// Completes a level on first use. A layer's `codes` hold each node's group plus 1, or 0 for none.
function loadLevel(index) {
  const level = levels[index];
  if (level.codes) return level;
  const percents = (level.percents = getColumn(`percent ${index}`));
  const binPercent = (value) => value && 1 + level.percentBounds.filter((bound) => value > bound).length;
  level.layers = [
    ...Object.entries(level.layers).map(([title, groups]) => ({
      title,
      ...groups,
      codes: title === "Confidence" ? percents.map(binPercent) : getColumn(`${title} ${index}`),
    })),
    ...attributes.map(([title, groups], i) => ({ title, ...groups, codes: getColumn(`attribute ${i}`), isAttribute: true })),
  ];
  level.communities = level.layers[0];
  level.codes = level.communities.codes;
  level.areas = level.areas.map((rings) => rings.map(decodePath));
  level.borders = level.borders.map((paths) => paths.map(decodePath));
  // A link is a list of paths, and a path is a list of points.
  level.surprisingLinks = data.links.map((paths) =>
    paths.map((path) => path.map((point) => point.map((step, axis) => dequantize(axis, step)))),
  );
  [level.coordinates, level.low] = [[...nodeCoordinates], [...data.low]];
  if (!data.aspect) {
    // In a 1-D space the vertical axis holds a lane for each community; the last is for the rest.
    const lastLane = level.lanes.length - 1;
    level.coordinates[1] = nodeCoordinates[1].map((y, node) => y - Math.min(level.codes[node] || Infinity, lastLane + 1) + 1);
    level.low[1] -= lastLane;
    level.surprisingLinks.forEach(([path], link) => path.forEach((point, end) => (point[1] -= level.linkLanes[link][end])));
  }
  return level;
}

function listMembers(codes, group) {
  const members = [];
  for (let node = 0; node < nodeCount; node++) if (codes[node] === group + 1) members.push(node);
  return members;
}

const getPoints = (level, nodes) => nodes.filter(isLocated).map((node) => level.coordinates.map((values) => values[node]));

// The coordinates are NaN if no member has a location; the canvas skips such points.
function computeCenter(level, group) {
  const members = listMembers(level.codes, group).filter(isLocated);
  return level.coordinates.map((values) => members.reduce((sum, node) => sum + values[node], 0) / members.length);
}

function formatCoordinate(axis, value, precision) {
  const exponent = Math.floor(Math.log10(precision) + 1e-9);
  const rounded = Math.round(value / 10 ** exponent) * 10 ** exponent;
  const wrapped = data.isGlobe && rounded > 180 ? rounded - 360 : rounded;
  const options = { maximumFractionDigits: Math.min(20, Math.max(0, -exponent)), signDisplay: "negative" };
  return wrapped.toLocaleString("en", options) + (data.isGlobe ? "°" : "");
}

function formatCommunity(level, node) {
  return level.codes[node] ? `community ${level.communities.names[level.codes[node] - 1]}` : "no community";
}

function describeNode(level, node) {
  const lines = getNodeName(node) === getNodeId(node) ? [] : [`id ${getNodeId(node)}`];
  lines.push(formatCommunity(level, node));
  if (level.percents?.[node]) lines.push(`confidence ${((level.percents[node] - 1) / 100).toFixed(2)}`);
  for (const layer of level.layers) {
    if (layer.isAttribute && layer.codes[node]) lines.push(`${layer.title}: ${layer.names[layer.codes[node] - 1]}`);
  }
  if (!isLocated(node)) return [...lines, "no location"].join("\n");
  data.axes.slice(0, data.aspect ? 6 : 1).forEach((name, axis) => {
    lines.push(`${name} ${formatCoordinate(axis, nodeCoordinates[axis][node], (data.high[axis] - data.low[axis]) / 1e4)}`);
  });
  return lines.join("\n");
}
