// Ties the controls, the map and the table together, and draws the charts.

function select(edge) {
  choice.edge = edge;
  if (!edge && document.activeElement === element("deselect")) element("map").focus();
  element("deselect").hidden = !edge;
  element("selection").classList.toggle("filled", Boolean(edge));
  element("selected-edge").replaceChildren(...describe(edge));
  markSelectedRow();
  paintMap();
}

function describe(edge) {
  if (!edge) return [create("small", {}, "Click any edge, here or in the table, for its reason.")];
  const { kind, status, from, to, weight, chi2, reason } = edge;
  const ends = [...new Set([from, to])];
  const heading = `${kind} ${ends.map((pose) => pose.name).join(" to ")}: ${status}`;
  const fit = chi2 === null ? "" : `, chi-square ${formatChiSquare(chi2)}`;
  const ids = ends.filter((pose) => pose.name !== pose.id).map((p) => `${p.name} is ${p.id}`);
  return [
    create("div", {}, create("strong", {}, heading), `, weight ${showWeight(weight)}${fit}`),
    create("div", {}, reason),
    create("small", {}, ids.join(", ")),
  ];
}

function selectFromMap(edge) {
  select(edge);
  revealRow(edge);
}

function selectFromTable(edge) {
  select(edge === choice.edge ? null : edge);
  if (!choice.edge) return;
  if (edge.ends) showCloseUp(edge.ends);
  element("map-and-selection").scrollIntoView({ block: "nearest" });
}

function updateList() {
  const found = search(element("filter").value, element("scope").value);
  choice.poses = found.poses;
  choice.betweenRobots = element("scope").value === "between";
  listEdges(found.edges, found.remark);
}

function updateListAndMap() {
  updateList();
  if (choice.edge && !robotsAreShown(choice.edge)) select(null);
  drawMap();
}

// A search looks beyond the doubtful edges, and the list returns to them when it is cleared.
function startSearch() {
  const [filter, scope] = [element("filter"), element("scope")];
  let [searching, widened] = [false, false];
  filter.oninput = () => {
    const began = !searching;
    searching = filter.value.trim() !== "";
    if (searching && began && scope.value === "doubtful") [scope.value, widened] = ["all", true];
    if (!searching && widened) [scope.value, widened] = ["doubtful", false];
    updateList();
    if (choice.poses.length) select(null); // its labels give way to those of the poses
    else paintMap();
  };
  listenToKeys(filter, {
    Enter: () => {
      const points = choice.poses.map((pose) => pose.point).filter(Boolean);
      if (points.length) showCloseUp(points);
    },
  });
  scope.onchange = () => {
    widened = false;
    updateListAndMap();
  };
  if (robots.size < 2) scope.querySelector("[value=between]").remove();
}

// A checkbox that sets `shown` on each of `things`.
function createSwitch(value, label, colour, things, update) {
  const box = create("input", { type: "checkbox", value, checked: true });
  box.onchange = () => {
    for (const thing of things) thing.shown = box.checked;
    update();
  };
  const swatch = create("span", { className: value === "unplaced" ? "swatch unplaced" : "swatch" });
  Object.assign(swatch, { hidden: !colour }).style.color = colour;
  return create("label", {}, box, swatch, label);
}

function startLayerSwitches() {
  for (const name of new Set(paths.map((path) => path.name))) {
    const alike = paths.filter((path) => path.name === name);
    const [{ label, colour }] = alike;
    const shared = alike.every((path) => path.colour === colour) ? colour : "";
    element("layers").append(createSwitch(name, label, shared, alike, drawMap));
  }
  for (const layer of layers) {
    const { kind, verdict, label, colour } = layer;
    element("layers").append(createSwitch(`${verdict}-${kind}`, label, colour, [layer], drawMap));
  }
}

function startRobotSwitches() {
  element("robots").hidden = robots.size < 2;
  for (const robot of robots.values()) {
    const { number, name, colour } = robot;
    element("robots").append(createSwitch(number, name, colour, [robot], updateListAndMap));
  }
  for (const [id, shown] of [["all-robots", true], ["no-robots", false]]) {
    element(id).onclick = () => {
      for (const robot of robots.values()) robot.shown = shown;
      for (const box of element("robots").querySelectorAll("input")) box.checked = shown;
      updateListAndMap();
    };
  }
}

function startView() {
  const frame = element("map-frame");
  const turn = () => {
    const fromAbove = element("view").value === "top";
    element("stretch-choice").hidden = fromAbove;
    view.direction = DIRECTIONS[element("view").value];
    view.stretch = fromAbove ? 1 : Number(element("stretch").value);
    if (choice.edge?.ends) showCloseUp(choice.edge.ends);
    else showWholeMap();
  };
  element("view-choice").hidden = data.dimension === 2;
  element("view").onchange = element("stretch").onchange = turn;
  view.resize(frame.clientWidth, frame.clientHeight);
  turn();
  new ResizeObserver(() => {
    const { clientWidth: width, clientHeight: height } = frame;
    if (!width || (width === view.width && height === view.height)) return;
    const wasWhole = view.isWhole;
    view.resize(width, height);
    if (wasWhole) showWholeMap();
    else drawMap();
  }).observe(frame);
}

function drawChart({ id, traces, xaxis, yaxis }) {
  const layout = {
    margin: { l: 58, r: 12, t: 12, b: 44 },
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: { zeroline: false, ...xaxis },
    yaxis: { zeroline: false, ...yaxis },
    barmode: "overlay",
    bargap: 0.05,
    showlegend: traces.length > 1,
  };
  return Plotly.newPlot(id, traces, layout, { responsive: true, displayModeBar: false });
}

async function start() {
  element("weight-scale").style.background = `linear-gradient(to right, ${data.weight_colours})`;
  element("limit").textContent = data.limit;
  for (const item of element("findings").children) item.textContent = withPoseNames(item.textContent);
  startLayerSwitches();
  startRobotSwitches();
  startSearch();
  startTable(selectFromTable);
  updateList();
  startView();
  startGestures(selectFromMap);
  select(null);
  element("deselect").onclick = () => select(null);
  document.addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
  await Promise.all(data.charts.map(drawChart));
  for (const chart of document.querySelectorAll(".chart:empty")) chart.hidden = true;
  document.body.dataset.ready = "true";
}

start();
