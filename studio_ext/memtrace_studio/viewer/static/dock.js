// Added to Studio's page by the proxy: docks the viewer beside the selected run, and follows it.
const here = (path) => new URL(path, import.meta.url).href;
const CLOSED = "memtrace-dock-closed";

const host = document.createElement("div");
host.id = "memtrace-dock";
const shadow = host.attachShadow({ mode: "open" });
const markup = await fetch(here("dock.html")).then((reply) => reply.text());
shadow.append(new DOMParser().parseFromString(markup, "text/html").querySelector("template").content);
shadow.prepend(Object.assign(document.createElement("link"), { rel: "stylesheet", href: here("dock.css") }));
document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: here("dock-page.css") }));
document.body.append(host);

const part = (name) => shadow.getElementById(name);
const viewer = () => part("viewer").contentWindow.location;
let run = null;
let shown = null;

function show(parameters) {
  shown = run;
  // Replacing keeps the dock out of Studio's own history.
  viewer().replace(here(`../run?${new URLSearchParams({ id: run, ...parameters })}`));
}

function update() {
  const selected = location.pathname.match(/^\/projects\/[^/]+\/runs\/([^/]+)/);
  run = selected && decodeURIComponent(selected[1]);
  const open = Boolean(run) && !localStorage.getItem(CLOSED);
  part("dock").hidden = !open;
  part("open").hidden = open || !run;
  document.documentElement.classList.toggle("memtrace-docked", open);
  if (open && shown !== run) show({ open: "verdict" });
}

function setOpen(open) {
  if (open) localStorage.removeItem(CLOSED);
  else localStorage.setItem(CLOSED, "1");
  update();
  part(open ? "close" : "open").focus();
}

// Studio writes no id on a bubble, but React keeps the reply's id as its key. Without it, a click changes nothing here.
function keysAbove(element) {
  const keys = [];
  const name = Object.keys(element).find((property) => property.startsWith("__reactFiber$"));
  for (let fiber = element[name]; fiber; fiber = fiber.return) if (fiber.key) keys.push(fiber.key);
  return keys;
}

async function followClick({ target }) {
  if (target === host || part("dock").hidden) return;
  const keys = keysAbove(target).map((key) => ["reply", key]);
  if (!keys.length) return;
  const reply = await fetch(here(`../reply?${new URLSearchParams([["run", run], ...keys])}`));
  const page = reply.ok && (await reply.json()).page;
  if (page) viewer().replace(here(`../${page}`));
}

for (const method of ["pushState", "replaceState"]) {
  const original = history[method];
  history[method] = function (...given) {
    original.apply(this, given);
    update();
  };
}
addEventListener("popstate", update);
document.addEventListener("click", followClick, true);
part("open").addEventListener("click", () => setOpen(true));
part("close").addEventListener("click", () => setOpen(false));
part("answers").addEventListener("click", () => show({}));
part("expand").addEventListener("click", () => open(viewer().href, "_blank", "noopener"));
update();
