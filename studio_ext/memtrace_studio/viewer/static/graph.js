// The graph around one node. The server sends a few neighbours at a time, so the whole is never drawn.
const MOST_NODES = 400;
const LEGIBLE_ZOOM = 0.6;
const part = (id) => document.getElementById(id);
const first = JSON.parse(part("graph").dataset.graph);
const graph = cytoscape({ container: part("graph"), minZoom: 0.15, maxZoom: 1.6, boxSelectionEnabled: false });
const known = new Map();
let chosen;

// A canvas cannot read the page's colours, so an element resolves them.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

function paint() {
  const tone = (border, fill) => ({ "border-color": colour(border), "background-color": colour(fill) });
  const arrow = (name) => ({ "line-color": colour(name), "target-arrow-color": colour(name) });
  const rules = {
    node: {
      ...tone("line", "sunk"), label: "data(label)", shape: "round-rectangle", width: 140, height: 84, "border-width": 1.5,
      color: colour("ink"), "font-size": 13, "font-family": getComputedStyle(document.body).fontFamily,
      "text-valign": "center", "text-wrap": "wrap", "text-max-width": 128, "line-height": 1.15,
    },
    ".step": { ...tone("accent", "accent-tint"), width: 80, height: 28, "corner-radius": 14, "font-weight": 600 },
    ".carried": tone("good", "good-tint"),
    ".lost": { ...tone("bad", "bad-tint"), "border-width": 3 },
    ".chosen": { "outline-width": 3, "outline-offset": 2, "outline-color": colour("accent") },
    edge: { ...arrow("soft"), width: 1.2, "curve-style": "bezier", "target-arrow-shape": "triangle", "arrow-scale": 0.8 },
    ".broken": {
      ...arrow("bad"), "line-style": "dashed", width: 2, label: "data(label)", color: colour("bad"), "font-size": 13,
      "font-weight": 600, "text-margin-y": 16,
    },
  };
  graph.style(Object.entries(rules).map(([selector, style]) => ({ selector, style })));
}

function choose(node) {
  chosen = node;
  graph.nodes().removeClass("chosen");
  node.addClass("chosen");
  part("chosen-title").textContent = node.data("title");
  part("chosen-text").textContent = node.data("text");
  part("chosen-page").href = node.data("page");
  part("expand").textContent = node.data("next") ? "Expand" : "Nothing more";
  for (const button of part("nodes").children) button.ariaCurrent = button.value === node.id() ? "true" : null;
}

function add({ nodes, edges }) {
  const drawn = (id) => graph.getElementById(id).nonempty();
  graph.add(nodes.filter(({ data }) => !drawn(data.id))).forEach((node) => {
    const button = Object.assign(document.createElement("button"), { value: node.id() });
    button.textContent = `${node.data("title")}: ${node.data("text")}`;
    button.dataset.item = "";
    button.addEventListener("click", () => (choose(node), graph.center(node)));
    part("nodes").append(button);
  });
  // An edge waits until both of its ends are in view.
  edges.forEach((edge) => known.set(edge.data.id, edge));
  graph.add([...known.values()].filter(({ data }) => !drawn(data.id) && drawn(data.source) && drawn(data.target)));
  const rankDir = graph.width() < 700 ? "TB" : "LR";
  const minLen = (edge) => (edge.hasClass("broken") ? 3 : 1);
  graph.layout({ name: "dagre", rankDir, minLen, nodeSep: 14, edgeSep: 40, rankSep: 24, fit: false }).run();
}

function frame(node) {
  graph.fit(undefined, 16);
  if (graph.zoom() > 1) graph.zoom(1) && graph.center();
  if (graph.zoom() < LEGIBLE_ZOOM) graph.zoom(LEGIBLE_ZOOM) && graph.center(node);
}

async function expand(node) {
  const say = (text) => (part("graph-status").textContent = text);
  if (!node.data("next")) return;
  if (graph.nodes().length >= MOST_NODES) return say("That is all that one view draws. Open a node to start from it.");
  const reply = await fetch(node.data("next")).catch(() => null);
  if (!reply?.ok) return say("Its neighbours could not be loaded. Is the server still running?");
  const found = await reply.json();
  const before = graph.nodes().length;
  node.data("next", found.next);
  add(found);
  say(`${graph.nodes().length - before} added.${found.next ? " It has more: expand it again." : ""}`);
  choose(node);
  frame(node);
}

paint();
add(first);
choose(graph.getElementById(first.centre));
frame(graph.nodes(".lost").nonempty() ? graph.nodes(".lost").first() : chosen);
graph.on("tap", "node", ({ target }) => choose(target));
graph.on("dbltap", "node", ({ target }) => expand(target));
part("expand").addEventListener("click", () => expand(chosen));
part("fit").addEventListener("click", () => graph.fit(undefined, 24));
document.addEventListener("theme", paint);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
