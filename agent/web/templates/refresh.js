// Renews the parts marked data-live. Elements are updated in place, never replaced, so that a
// click, the focus, a selection and the reader's place all survive.
const EVERY_MS = 1000 * document.getElementById("clock").dataset.every;
const PATIENCE_MS = 15000;
// A pressed button or a selection delays a renewal, but must not freeze the page.
const LONGEST_DELAY_MS = 20000;
let renewedMs = performance.now();
let pressed = false;

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  // A child is matched by its id, or else with the next child of its kind that has none.
  const key = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(key(node))) spare.set(key(node), []);
    spare.get(key(node)).push(node);
  }
  const children = [...fresh.childNodes].map((node) => {
    const match = spare.get(key(node))?.shift();
    if (match) update(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of children) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function renew(fresh) {
  const places = [...document.querySelectorAll("main :is(tr, li, figure, .bar)[id]")]
    .map((element) => [element, element.getBoundingClientRect().top])
    .filter(([, top]) => scrollY > 0 && top >= 0 && top < innerHeight);
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) {
    update(part, fresh.getElementById(part.id));
  }
  document.title = fresh.title;
  renewedMs = performance.now();
  // An element that moved has lost the focus.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  // The median, because a row that changes state moves far from its neighbours.
  const shifts = places
    .filter(([element]) => element.isConnected)
    .map(([element, top]) => element.getBoundingClientRect().top - top)
    .sort((a, b) => a - b);
  if (shifts[shifts.length >> 1]) scrollBy(0, shifts[shifts.length >> 1]);
}

async function refresh() {
  if (document.hidden) return;
  let fresh;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    fresh = null;
  }
  const answered = Boolean(fresh?.getElementById("clock"));
  document.getElementById("stale").hidden = answered;
  const busy = pressed || !getSelection().isCollapsed;
  if (!answered) document.title = "No answer · stare-agent";
  else if (!busy || performance.now() - renewedMs > LONGEST_DELAY_MS) renew(fresh);
}

async function keepFresh() {
  await refresh().finally(() => setTimeout(keepFresh, EVERY_MS));
}

setTimeout(keepFresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(type, () => (pressed = type === "pointerdown"));
}
