// The poses and edges that page_data.py embeds, and what the reader has chosen among them.
// Text from the user's data only ever goes into text nodes, never into markup or into Plotly,
// whose labels are markup too.
"use strict";

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);

const robots = new Map(data.robots.map((robot) => [robot.number, { ...robot, shown: true }]));
const layers = data.layers.map((layer) => ({ ...layer, shown: true, edges: [] }));
const paths = data.paths.map((path) => ({ ...path, points: toPoints(path.points), shown: true }));
const poses = readPoses(data.poses);
const edges = readEdges(data.edges); // the doubtful ones first

const choice = {
  edge: null, // the selected one
  poses: [], // those that the search names
  betweenRobots: false,
};

function create(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A flat list of x, y, z as points. One with no position is null.
function toPoints(numbers) {
  return Array.from({ length: numbers.length / 3 }, (_, index) => {
    const point = numbers.slice(3 * index, 3 * index + 3);
    return point.includes(null) ? null : point;
  });
}

// The robot of an id, the pose's number within that robot, and its name, such as rover2/42.
function splitId(id) {
  const robot = robots.get(Number(BigInt(id) >> BigInt(data.robot_shift)));
  if (!robot?.name) return { robot, number: id, name: id };
  const number = String(BigInt.asUintN(data.robot_shift, BigInt(id)));
  return { robot, number, name: `${robot.name}/${number}` };
}

// An edge that counts at all never shows as zero.
function showWeight(weight) {
  return weight > 0 && weight < 0.01 ? "< 0.01" : weight.toFixed(2);
}

function withPoseNames(sentence) {
  return sentence.replace(/\b\d{17,20}\b/g, (id) => splitId(id).name);
}

// Ids ascend, so `index` orders the poses.
function readPoses({ ids, points }) {
  return toPoints(points).map((point, index) => {
    const { robot, number, name } = splitId(ids[index]);
    return { index, id: ids[index], robot, number, name, point };
  });
}

function readEdges(columns) {
  const targets = new Map(toPoints(columns.targets).map((at, k) => [columns.references[k], at]));
  return columns.from.map((_, index) => {
    const [from, to] = [poses[columns.from[index]], poses[columns.to[index]]];
    const end = targets.has(index) ? targets.get(index) : to.point;
    const edge = {
      from,
      to,
      ends: from.point && end ? [from.point, end] : null,
      kind: columns.kinds[columns.kind[index]],
      status: columns.statuses[columns.status[index]],
      weight: columns.weight[index],
      chi2: columns.chi2[index],
      reason: withPoseNames(columns.reasons[columns.reason[index]]),
      colour: columns.colours[columns.colour[index]],
      layer: layers[columns.layer[index]],
      doubtful: index < data.doubtful,
    };
    if (edge.ends) edge.layer?.edges.push(edge);
    return edge;
  });
}

function isBetweenRobots({ kind, from, to }) {
  return kind === "closure" && from.robot && to.robot && from.robot !== to.robot;
}

function robotsAreShown({ from, to }) {
  return from.robot?.shown !== false && to.robot?.shown !== false;
}

function formatChiSquare(value) {
  if (value === null) return "";
  return value === 0 || (value >= 1e-3 && value < 1e5) ? String(value) : value.toExponential(1);
}

function formatCount(count) {
  return count.toLocaleString("en");
}
