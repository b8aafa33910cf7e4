// Selection, search, the level switch and the tables. Users' text is only ever set as text nodes.

const LIST_PAGE_SIZE = 40;
const MEMBER_PAGE_SIZE = 6;
const ROW_PAGE_SIZE = 200;
const MAX_MATCH_COUNT = 8;

const queryAll = (selector) => [...document.querySelectorAll(selector)];
const getCommunityRows = () => document.querySelector('[data-level]:not([hidden]) [data-action="community"] tbody');

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function createButton(onclick, label, detail, layer = null, group = null) {
  const button = Object.assign(createElement("button", label, createElement("small", detail)), { onclick });
  if (layer) {
    const swatch = Object.assign(createElement("canvas"), { width: 28, height: 28 });
    swatch.getContext("2d").fillStyle = layer.colors[group];
    drawMarker(swatch.getContext("2d"), layer.markers[group], 14, 14, 10);
    button.prepend(swatch);
  }
  return button;
}

// Appends a page of `items` to `list`, and a button that appends a larger one.
function appendPage(list, items, createItem, pageSize, start = 0) {
  const stop = start + pageSize;
  list.append(...items.slice(start, stop).map(createItem));
  if (stop >= items.length) return list;
  const more = createButton(() => {
    more.remove();
    appendPage(list, items, createItem, Math.min(4 * pageSize, 2000), stop);
  }, "Show more", `${formatNumber(items.length - stop)} left`);
  more.className = "more";
  list.append(more);
  return list;
}

function createList(id, items, createItem, pageSize) {
  return appendPage(Object.assign(createElement("div"), { id, className: "list" }), items, createItem, pageSize);
}

function setSelection(selection, content = []) {
  state.selection = selection;
  state.getStyle = createStyler(state.level, state.layer, selection?.group ?? null);
  getElement("selection").replaceChildren(...content);
  getElement("selection").hidden = !content.length;
  if (content.length) getElement("selection").parentElement.scrollTop = 0;
  for (const button of queryAll("#legend [data-group]")) button.ariaPressed = Number(button.dataset.group) === selection?.group;
  for (const row of queryAll('tr[aria-selected="true"]')) row.ariaSelected = false;
  if (selection?.row) selection.row.ariaSelected = true;
  requestDraw();
}

function describeCommunity(group, members) {
  const { level } = state, { communities } = level, row = level.rows[group] ?? [];
  const detailLines = level.header.flatMap((name, i) => (i > 1 && row[i] && row[i] !== "–" ? [`${name}: ${row[i]}`] : []));
  const strengths = getColumn("strength");
  members.sort((first, second) => strengths[second] - strengths[first] || rowOfNode[first] - rowOfNode[second]);
  const createMember = (node) => createButton(() => showNode(node), getNodeName(node), "");
  const createLink = ([other, observed, ratio]) =>
    createButton(() => showCommunity(other), communities.names[other], `${formatNumber(observed)} · ${formatNumber(ratio)}× expected`, communities, other);
  const links = level.links[group] ?? [];
  return [
    createElement("h3", `Community ${communities.names[group]}`),
    createElement("h4", `${formatNumber(communities.sizes[group])} members, most active first`),
    createList("members", members, createMember, MEMBER_PAGE_SIZE),
    ...(links.length ? [createElement("h4", "Most linked communities"), createList("links", links, createLink, LIST_PAGE_SIZE)] : []),
    createElement("p", detailLines.join("\n")),
  ];
}

// Selects a community, or with `node`, one of its members.
function selectCommunity(group, node = undefined, nodeContent = []) {
  const { level } = state, members = listMembers(level.codes, group);
  if (state.layer !== level.communities) selectLayer(0);
  // Intermixed communities share a centre, so lines between them would show nothing.
  const links = level.structure === "intermixed" || !members.length ? [] : (level.links[group] ?? []);
  const center = computeCenter(level, group);
  const paths = links.map(([other]) => [center, computeCenter(level, other)]);
  const points = getPoints(level, members.slice(0, MAX_MARKER_COUNT));
  const selection = { group, node, points, paths, color: "#566170", lineWidth: 1, row: getCommunityRows().rows[group] };
  setSelection(selection, [...nodeContent, ...describeCommunity(group, members)]);
}

function selectNode(node) {
  const { level } = state;
  const content = [createElement("h3", getNodeName(node)), createElement("p", describeNode(level, node))];
  if (level.codes[node] && state.layer === level.communities) selectCommunity(level.codes[node] - 1, node, content);
  else setSelection({ node, points: getPoints(level, [node]) }, content);
}

function selectGroup(group) {
  if (state.selection?.group === group) return setSelection(null);
  if (state.layer === state.level.communities) return showCommunity(group);
  const members = listMembers(state.layer.codes, group).slice(0, MAX_MARKER_COUNT);
  setSelection({ group, points: getPoints(state.level, members) });
}

function revealMap() {
  resetView();
  canvas.scrollIntoView({ block: "nearest" });
}

function showCommunity(group) {
  selectCommunity(group);
  revealMap();
}

function showNode(node) {
  if (state.layer !== state.level.communities) selectLayer(0);
  selectNode(node);
  revealMap();
  zoomToSelection(2);
}

// Selects the link or border of a table row, and zooms to it.
function showPaths(row, title, paths, color) {
  const detailLines = [...row.cells].map((cell) => `${cell.dataset.label}: ${cell.textContent}`);
  const selection = { points: paths.flat(), paths, color, lineWidth: 5, row };
  setSelection(selection, [createElement("h3", title), createElement("p", detailLines.join("\n"))]);
  revealMap();
  zoomToSelection(1);
  zoomView(0.4);
}

function selectLayer(index) {
  const layer = (state.layer = state.level.layers[index]), legend = getElement("legend");
  const createEntry = (group) => {
    const button = createButton(() => selectGroup(group), layer.names[group], formatNumber(layer.sizes[group]), layer, group);
    button.dataset.group = group;
    return button;
  };
  getElement("layer").selectedIndex = index;
  legend.dataset.title = layer.title;
  legend.replaceChildren();
  appendPage(legend, [...layer.names.keys()], createEntry, LIST_PAGE_SIZE);
  setSelection(null);
}

function selectLevel(index) {
  const selectedNode = state.selection?.node, level = (state.level = loadLevel(index));
  for (const element of queryAll("[data-level]")) element.hidden = Number(element.dataset.level) !== index;
  queryAll("#levels button").forEach((button, i) => (button.ariaPressed = i === index));
  getElement("level").selectedIndex = index;
  getElement("layer").replaceChildren(...level.layers.map((layer) => createElement("option", layer.title)));
  const overlays = { areas: level.areas, borders: level.borders.flat(), links: level.surprisingLinks };
  for (const [name, items] of Object.entries(overlays)) getElement(`show-${name}`).parentElement.hidden = !items.length;
  selectLayer(0);
  if (selectedNode !== undefined) selectNode(selectedNode);
  appendRows(0);
  // Lanes differ between levels; other maps keep their view.
  if (!view || !data.aspect) resetView();
}

function appendRows(count) {
  const { rows, header, textColumns, communities } = state.level, body = getCommunityRows();
  for (const values of rows.slice(body.rows.length, body.rows.length + count)) {
    const row = Object.assign(body.insertRow(), { tabIndex: 0 });
    values.forEach((text, i) => {
      const cell = Object.assign(row.insertCell(), { textContent: text, className: textColumns.includes(i) ? "text" : "" });
      cell.dataset.label = header[i];
    });
  }
  const shownCount = body.rows.length, totalCount = communities.names.length;
  getElement("more-rows").hidden = shownCount >= rows.length;
  getElement("row-count").textContent =
    shownCount < totalCount ? `The ${formatNumber(shownCount)} largest of ${formatNumber(totalCount)}. The map's search finds any of them.` : "";
}

// Ignores letter case and accents.
const normalizeText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
let searchKeys;

// Returns buttons for the best matches: exact ones first, then the most active nodes.
function findMatches(query) {
  const { level } = state, strengths = getColumn("strength"), exact = [], partial = [];
  searchKeys ??= (names === ids ? [ids] : [ids, names]).map((texts) => texts.map(normalizeText));
  for (let node = 0; node < nodeCount; node++) {
    const row = rowOfNode[node];
    if (searchKeys.some((keys) => keys[row] === query)) exact.push(node);
    else if (searchKeys.some((keys) => keys[row].includes(query))) partial.push(node);
  }
  partial.sort((first, second) => strengths[second] - strengths[first]);
  const createNodeMatches = (nodes) =>
    nodes.slice(0, MAX_MATCH_COUNT).map((node) => createButton(() => showNode(node), getNodeName(node), formatCommunity(level, node)));
  const { communities } = level, communityName = query.replace(/^community\s+/, "");
  const group = communities.names.findIndex((name) => normalizeText(name) === communityName);
  const communityMatches = [group].filter((code) => code >= 0).map((code) =>
    createButton(() => showCommunity(code), `Community ${communities.names[code]}`, `${formatNumber(communities.sizes[code])} nodes`, communities, code),
  );
  return [...createNodeMatches(exact), ...communityMatches, ...createNodeMatches(partial)].slice(0, MAX_MATCH_COUNT);
}

function updateMatches() {
  const query = normalizeText(getElement("search").value.trim()), matches = query ? findMatches(query) : [];
  const message = nodeCount < data.nodes.total ? "No match among the sampled nodes." : "No match.";
  getElement("matches").replaceChildren(...(matches.length ? matches : [message]));
  getElement("matches").hidden = !query;
}

async function copyQuery(button) {
  const query = button.parentElement.querySelector("pre");
  try {
    await navigator.clipboard.writeText(query.textContent);
    button.textContent = "Copied";
  } catch {
    // The browser denied access to the clipboard, so the reader has to copy the selection.
    query.parentElement.open = true;
    getSelection().selectAllChildren(query);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

const ROW_ACTIONS = {
  community: (row) => showCommunity(row.sectionRowIndex),
  border: (row) => showPaths(row, "Border", state.level.borders[row.sectionRowIndex], data.colors.border),
  link: (row) => showPaths(row, "Surprising link", state.level.surprisingLinks[row.sectionRowIndex], data.colors.link),
};

document.onclick = ({ target }) => {
  const row = target.closest("[data-action] tbody tr"), card = target.closest("[data-community]");
  if (row) ROW_ACTIONS[row.closest("table").dataset.action](row);
  if (card) showCommunity(Number(card.dataset.community));
  if (target.matches(".copy")) copyQuery(target);
  if (!target.matches("#search")) getElement("matches").hidden = true;
};
document.onkeydown = ({ key, target }) => {
  if (key === "Escape") setSelection(null);
  if (key === "Enter" && target.matches("[tabindex]")) target.click();
  if (key === "Enter" && target.matches("#search")) getElement("matches").querySelector("button")?.click();
};
getElement("search").oninput = getElement("search").onfocus = updateMatches;
getElement("reset").onclick = () => {
  setSelection(null);
  resetView();
};
getElement("layer").onchange = ({ target }) => selectLayer(target.selectedIndex);
getElement("level").onchange = ({ target }) => selectLevel(target.selectedIndex);
getElement("more-rows").onclick = () => appendRows(ROW_PAGE_SIZE);
queryAll("#levels button").forEach((button, index) => (button.onclick = () => selectLevel(index)));
for (const key of queryAll(".key")) key.style.color = data.colors[key.dataset.color];
onbeforeprint = () => {
  const closed = queryAll("details:not([open])");
  for (const details of closed) details.open = true;
  onafterprint = () => closed.forEach((details) => (details.open = false));
};

if (nodeCount < data.nodes.total) {
  const counts = `${formatNumber(nodeCount)} of the ${formatNumber(data.nodes.total)}`;
  getElement("sample-note").textContent = `To keep this file small, the map holds a random ${counts} nodes; the tables count them all.`;
}
selectLevel(data.initialLevel);
