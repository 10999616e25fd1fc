// The server draws every page. This adds the keyboard, the theme, and the parts that change without a reload.
const POLL_MS = 400;
const PULSE_MS = 3000;
const docked = window.parent !== window;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const read = (address) => fetch(address).then((reply) => reply.json()).catch(() => null);

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("memtrace-theme", root.dataset.theme);
  document.dispatchEvent(new Event("theme"));
}

async function inspect(link) {
  all("[data-inspect]").forEach((other) => other.removeAttribute("aria-current"));
  link.setAttribute("aria-current", "step");
  history.replaceState(null, "", link.href);
  const page = await fetch(link.href).then((reply) => reply.text()).catch(() => "");
  if (!link.hasAttribute("aria-current")) return;
  const inspector = new DOMParser().parseFromString(page, "text/html").querySelector("#inspector");
  if (!inspector) return location.reload();
  one("#inspector").replaceWith(inspector);
  if (docked) inspector.scrollIntoView({ behavior: "smooth" });
}

function move(items, by) {
  let place = items.indexOf(document.activeElement);
  if (place < 0) place = items.findIndex((item) => item.hasAttribute("aria-current"));
  const next = items[Math.max(0, Math.min(items.length - 1, place + by))];
  next?.focus();
  return next;
}

const KEYS = {
  j: () => move(all("[data-item]"), 1),
  k: () => move(all("[data-item]"), -1),
  ArrowRight: () => move(all("[data-inspect]"), 1)?.click(),
  ArrowLeft: () => move(all("[data-inspect]"), -1)?.click(),
  t: switchTheme,
  "?": () => one("#keys").showModal(),
};

function press(event) {
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea")) return;
  const target = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (target?.matches("input")) {
    target.closest("details")?.setAttribute("open", "");
    target.focus();
    event.preventDefault();
  } else if (target) target.click();
  else KEYS[event.key]?.();
}

async function awaitJob(element) {
  while ((await read(element.dataset.job))?.running !== false) await sleep(POLL_MS);
  location.reload();
}

// A page is drawn again when the store has grown, unless that would take something from under the reader's hands.
async function followStore(element) {
  for (;;) {
    await sleep(PULSE_MS);
    const now = document.hidden ? null : await read("pulse");
    if (!now || now.pulse === element.dataset.pulse) continue;
    const typed = all("input").some((input) => input.value !== input.defaultValue);
    if (!typed && document.activeElement === document.body && scrollY === 0) return location.reload();
    element.hidden = false;
  }
}

document.addEventListener("keydown", press);
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-inspect]");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    inspect(link);
  }
});
all("select[data-submit]").forEach((select) => select.addEventListener("change", () => select.form.requestSubmit()));
one("#theme").addEventListener("click", switchTheme);
one("#help").addEventListener("click", KEYS["?"]);
all("[data-job]").forEach(awaitJob);
all("[data-pulse]").forEach(followStore);
all(".path").forEach((path) => {
  const lost = path.querySelector(".lost")?.getBoundingClientRect();
  if (lost) path.scrollLeft = Math.max(0, lost.right - path.getBoundingClientRect().right + 60);
});
