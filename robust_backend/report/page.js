// Draws the report from the JSON that page.py embeds. Text from the user's data only ever goes
// into textContent, never into markup or into Plotly, whose labels are markup too.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const element = (id) => document.getElementById(id);

const ROWS_PER_PAGE = 100;
const MOST_DOTS = 2000;
const SMALLEST_VIEW = 1; // metres
const SELECTED_COLOUR = "#c000b0";
const PLOT_OPTIONS = {
  displaylogo: false,
  responsive: true,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d"],
};
const VIEWS = {
  top: { across: [1, 0, 0], up: [0, 1, 0], titles: ["x (m)", "y (m)"] },
  front: { across: [1, 0, 0], up: [0, 0, 1], titles: ["x (m)", "z (m)"] },
  side: { across: [0, 1, 0], up: [0, 0, 1], titles: ["y (m)", "z (m)"] },
  oblique: { across: [0.866, 0.5, 0], up: [-0.25, 0.433, 0.866], titles: ["m", "m"] },
};
const COLUMNS = [
  { key: "from", title: "From", order: BigInt },
  { key: "to", title: "To", order: BigInt },
  { key: "kind", title: "Kind" },
  { key: "status", title: "Status" },
  { key: "weight", title: "Weight", show: (value) => value.toFixed(2) },
  { key: "chi2", title: "Chi-square", show: formatChiSquare, order: (value) => value ?? -1 },
  { key: "reason", title: "Reason" },
];

const state = { rows: data.rows, page: 0, column: null, descending: false, selected: null };

function create(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function formatChiSquare(value) {
  if (value === null) return "";
  return value < 1e5 ? String(Number(value.toPrecision(3))) : value.toExponential(1);
}

function layout(xaxis, yaxis, more = {}) {
  return {
    margin: { l: 58, r: 12, t: 12, b: 44 },
    legend: { orientation: "h", y: 1.12 },
    xaxis: { zeroline: false, ...xaxis },
    yaxis: { zeroline: false, ...yaxis },
    ...more,
  };
}

// The map. Points come as flat lists of x, y, z; null breaks a line.

function project(points) {
  const view = VIEWS[element("view").value];
  const along = (axis) =>
    Array.from({ length: points.length / 3 }, (_, index) => {
      const [x, y, z] = [points[3 * index], points[3 * index + 1], points[3 * index + 2]];
      return x === null ? null : axis[0] * x + axis[1] * y + axis[2] * z;
    });
  return { x: along(view.across), y: along(view.up) };
}

function isShown(name) {
  return element("layers").querySelector(`input[value="${name}"]`)?.checked ?? true;
}

function pathTrace(path) {
  const line = { color: path.colour, width: path.width };
  return { ...project(path.points), name: path.name, mode: "lines", line, hoverinfo: "skip" };
}

// All edges of one colour are a single SVG path: a trace would make an element for each.
function edgeShape(group) {
  const { x, y } = project(group.ends);
  const path = x.map((_, index) => `${index % 2 ? "L" : "M"}${x[index]},${y[index]}`).join("");
  const line = { color: group.colour, width: group.width };
  const layer = group.status === "rejected" ? "below" : "above";
  return { type: "path", path, line, opacity: group.opacity, layer };
}

function dotTrace() {
  const rows = state.rows.filter((row) => row.ends && isShown(row.status)).slice(0, MOST_DOTS);
  const middle = ({ ends }) => [0, 1, 2].map((axis) => (ends[axis] + ends[axis + 3]) / 2);
  return {
    ...project(rows.flatMap(middle)),
    name: "doubtful",
    mode: "markers",
    marker: { size: 5, color: rows.map((row) => row.colour) },
    customdata: rows.map((row) => row.index),
    text: rows.map((row) => `${row.kind} ${row.from} to ${row.to}: ${row.status}`),
    hoverinfo: "text",
  };
}

function selectionTrace() {
  return {
    ...project(state.selected?.ends ?? []),
    name: "selected",
    mode: "lines+markers",
    line: { color: SELECTED_COLOUR, width: 3 },
    marker: { size: 10 },
    hoverinfo: "skip",
  };
}

// The axis ranges that show these points with a margin, and at least `least` metres.
function frame(points, margin, least) {
  const { x, y } = project(points);
  return [x, y].map((values) => {
    const known = values.filter((value) => value !== null);
    if (!known.length) known.push(0);
    const low = known.reduce((a, b) => Math.min(a, b), Infinity);
    const high = known.reduce((a, b) => Math.max(a, b), -Infinity);
    const half = Math.max((high - low) * (0.5 + margin), least / 2);
    return [(low + high) / 2 - half, (low + high) / 2 + half];
  });
}

function wholeMap() {
  const shown = data.paths.filter((path) => path.name === "optimised" || isShown(path.name));
  return frame(shown.flatMap((path) => path.points), 0.04, SMALLEST_VIEW);
}

function closeUp() {
  return Math.max(SMALLEST_VIEW, ...wholeMap().map(([low, high]) => (high - low) / 10));
}

// Widen one range so that a metre is as long on both axes and nothing is cut off.
function squared([across, up]) {
  const { l, r, t, b } = layout().margin;
  const sizes = [element("map").clientWidth - l - r, element("map").clientHeight - t - b];
  const scale = Math.max((across[1] - across[0]) / sizes[0], (up[1] - up[0]) / sizes[1]);
  return [across, up].map(([low, high], axis) =>
    [-1, 1].map((side) => (low + high + side * scale * sizes[axis]) / 2),
  );
}

function drawMap(ranges) {
  const now = element("map").layout;
  const [across, up] = ranges ? squared(ranges) : [now.xaxis.range, now.yaxis.range];
  const titles = VIEWS[element("view").value].titles.map((text) => ({ text }));
  const paths = data.paths.filter((path) => isShown(path.name)).map(pathTrace);
  const shapes = data.edges.filter((group) => isShown(group.status)).map(edgeShape);
  return Plotly.react(
    "map",
    [...paths, dotTrace(), selectionTrace()],
    layout(
      { title: titles[0], range: across },
      { title: titles[1], range: up, scaleanchor: "x" },
      { shapes, dragmode: "pan", hovermode: "closest", showlegend: false },
    ),
    { ...PLOT_OPTIONS, scrollZoom: true },
  );
}

function addLayerSwitch({ name, label, colour }) {
  const box = create("input", { type: "checkbox", value: name, checked: true });
  box.onchange = () => drawMap();
  const swatch = create("span", { className: "swatch" });
  swatch.style.background = colour;
  element("layers").append(create("label", {}, box, swatch, label));
}

async function startMap() {
  [...data.paths, ...data.layers].forEach(addLayerSwitch);
  element("weight-scale").style.background = `linear-gradient(to right, ${data.weight_colours})`;
  element("map-limit").textContent = data.map_limit;
  element("view-choice").hidden = data.dimension === 2;
  element("view").onchange = element("whole-map").onclick = () => drawMap(wholeMap());
  await drawMap(wholeMap());
  element("map").on("plotly_click", ({ points }) => findRow(data.rows[points[0].customdata]));
}

// The table.

function drawTable() {
  const first = state.page * ROWS_PER_PAGE;
  const rows = state.rows.slice(first, first + ROWS_PER_PAGE);
  element("edges").tBodies[0].replaceChildren(...rows.map(tableRow));
  element("previous").disabled = first === 0;
  element("next").disabled = first + ROWS_PER_PAGE >= state.rows.length;
  element("shown").textContent = rows.length
    ? `${first + 1} to ${first + rows.length} of ${state.rows.length}`
    : data.rows.length ? "No edge matches." : "No edge is in doubt.";
}

function tableRow(row) {
  const cells = COLUMNS.map(({ key, show = String }) => create("td", {}, show(row[key])));
  const className = row === state.selected ? "selected" : "";
  const onclick = () => showOnMap(row);
  const onkeydown = (event) => event.key === "Enter" && onclick();
  return create("tr", { className, tabIndex: 0, onclick, onkeydown }, ...cells);
}

function arrangeRows() {
  const words = element("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (row, word) =>
    /^\d+$/.test(word)
      ? row.from === word || row.to === word
      : `${row.kind} ${row.status} ${row.reason}`.toLowerCase().includes(word);
  state.rows = data.rows.filter((row) => words.every((word) => matches(row, word)));
  if (state.column) {
    const { key, order = (value) => value } = state.column;
    const sign = state.descending ? -1 : 1;
    const keyed = state.rows.map((row) => [order(row[key]), row]);
    keyed.sort(([a], [b]) => sign * ((a > b) - (a < b)));
    state.rows = keyed.map(([, row]) => row);
  }
  turnTo(0);
  drawMap();
}

function turnTo(page) {
  state.page = page;
  drawTable();
  element("table-frame").scrollTop = 0;
}

function sortBy(column, heading) {
  state.descending = state.column === column && !state.descending;
  state.column = column;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
  arrangeRows();
}

function showOnMap(row) {
  state.selected = row;
  drawTable();
  drawMap(row.ends ? frame(row.ends, 0.4, closeUp()) : undefined);
  element("map").scrollIntoView({ block: "nearest" });
}

function findRow(row) {
  state.selected = row;
  turnTo(Math.floor(state.rows.indexOf(row) / ROWS_PER_PAGE));
  drawMap();
  document.querySelector("tr.selected").scrollIntoView({ block: "nearest" });
}

function startTable() {
  data.rows.forEach((row, index) => Object.assign(row, { index }));
  for (const column of COLUMNS) {
    const heading = create("th", {}, create("button", { type: "button" }, column.title));
    heading.onclick = () => sortBy(column, heading);
    element("edges").tHead.rows[0].append(heading);
  }
  element("filter").oninput = arrangeRows;
  element("previous").onclick = () => turnTo(state.page - 1);
  element("next").onclick = () => turnTo(state.page + 1);
  element("table-limit").textContent = data.table_limit;
  drawTable();
}

// The charts.

function drawChart({ id, traces, xaxis, yaxis }) {
  const more = { barmode: "overlay", bargap: 0.05, showlegend: traces.length > 1 };
  const options = { ...PLOT_OPTIONS, displayModeBar: false };
  return Plotly.newPlot(id, traces, layout(xaxis, yaxis, more), options);
}

async function start() {
  startTable();
  await startMap();
  await Promise.all(data.charts.map(drawChart));
  for (const chart of document.querySelectorAll(".chart:empty")) chart.hidden = true;
  document.body.dataset.ready = "true";
}

start();
