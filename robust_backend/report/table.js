// The table of edges. Its rows are one stop for Tab, and the arrow keys move among them.

const ROWS_PER_PAGE = 100;
const COLUMNS = [
  { title: "From", show: (edge) => edge.from.name, order: (edge) => edge.from.index },
  { title: "To", show: (edge) => edge.to.name, order: (edge) => edge.to.index },
  { title: "Kind", show: (edge) => edge.kind },
  { title: "Status", show: (edge) => edge.status },
  { title: "Weight", show: (edge) => showWeight(edge.weight), order: (edge) => edge.weight },
  { title: "Chi-square", show: (edge) => formatChiSquare(edge.chi2), order: (e) => e.chi2 ?? -1 },
  { title: "Reason", show: (edge) => edge.reason },
];

const table = {
  body: element("edges").tBodies[0],
  edges: [],
  remark: "",
  first: 0, // the index in `edges` of the page's first row
  column: null,
  descending: false,
};

function listEdges(found, remark) {
  if (table.column) {
    const order = table.column.order ?? table.column.show;
    const sign = table.descending ? -1 : 1;
    found.sort((a, b) => sign * ((order(a) > order(b)) - (order(a) < order(b))));
  }
  Object.assign(table, { edges: found, remark });
  turnTo(0);
}

// Shows the page that holds the edge with this index.
function turnTo(index) {
  const first = (table.first = index - (index % ROWS_PER_PAGE));
  const [shown, count] = [table.edges.slice(first, first + ROWS_PER_PAGE), table.edges.length];
  const cells = (edge) => COLUMNS.map(({ show }) => create("td", {}, show(edge)));
  table.body.replaceChildren(...shown.map((edge) => create("tr", {}, ...cells(edge))));
  setTabStop(table.body.rows[0]);
  markSelectedRow();
  element("table-frame").scrollTop = 0;
  // A button that is really disabled would drop the focus.
  element("previous").setAttribute("aria-disabled", first === 0);
  element("next").setAttribute("aria-disabled", first + ROWS_PER_PAGE >= count);
  const [from, to, total] = [first + 1, first + shown.length, count].map(formatCount);
  element("shown").textContent = `${count ? `${from} to ${to} of ${total}. ` : ""}${table.remark}`;
}

function indexOfRow(row) {
  return table.first + row.sectionRowIndex;
}

function rowAt(index) {
  if (!table.body.rows[index - table.first]) turnTo(index);
  return table.body.rows[index - table.first];
}

function setTabStop(stop) {
  for (const row of table.body.rows) row.tabIndex = row === stop ? 0 : -1;
}

function markSelectedRow() {
  for (const row of table.body.rows) {
    row.setAttribute("aria-selected", table.edges[indexOfRow(row)] === choice.edge);
  }
}

// Scrolls the table alone: the map, which was just clicked, must stay where it is.
function revealRow(edge) {
  const index = table.edges.indexOf(edge);
  if (index < 0) return;
  const row = rowAt(index);
  setTabStop(row);
  element("table-frame").scrollTop = row.offsetTop - table.body.rows[0].offsetTop;
}

function sortBy(column, heading) {
  table.descending = table.column === column && !table.descending;
  table.column = column;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", table.descending ? "descending" : "ascending");
  listEdges(table.edges, table.remark);
}

function startTable(onChoose) {
  for (const column of COLUMNS) {
    const heading = create("th", {}, create("button", { type: "button" }, column.title));
    heading.onclick = () => sortBy(column, heading);
    element("edges").tHead.rows[0].append(heading);
  }
  for (const [id, step] of [["previous", -ROWS_PER_PAGE], ["next", ROWS_PER_PAGE]]) {
    element(id).onclick = () => {
      if (table.edges[table.first + step]) turnTo(table.first + step);
    };
  }
  const choose = ({ target }) => onChoose(table.edges[indexOfRow(target.closest("tr"))]);
  const chooseByKey = (event) => {
    choose(event);
    event.target.scrollIntoView({ block: "nearest" });
  };
  const move = (step) => (event) => {
    const row = rowAt(clamp(indexOfRow(event.target) + step, 0, table.edges.length - 1));
    row.focus({ preventScroll: true });
    row.scrollIntoView({ block: "nearest" });
  };
  table.body.addEventListener("click", (event) => event.target !== table.body && choose(event));
  table.body.addEventListener("focusin", ({ target }) => setTabStop(target));
  listenToKeys(table.body, {
    Enter: chooseByKey,
    " ": chooseByKey,
    ArrowUp: move(-1),
    ArrowDown: move(1),
    PageUp: move(-10),
    PageDown: move(10),
    Home: move(-Infinity),
    End: move(Infinity),
  });
}
