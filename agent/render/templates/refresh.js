// Renews the parts marked data-live, and keeps the reader's place, focus and selection.
const EVERY_MS = 3000;
const PATIENCE_MS = 15000;
// Time to copy a selection. One that was left behind must not freeze the page.
const SELECTION_MS = 20000;
let renewedMs = performance.now();

function renew(fresh) {
  // The browser's own scroll anchoring cannot follow an element that is replaced.
  const marks = [...document.querySelectorAll("main :is(tr, li, figure, .bar)[id]")]
    .map((element) => [element.id, element.getBoundingClientRect().top])
    .filter(([, top]) => scrollY > 0 && top >= 0 && top < innerHeight);
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) {
    part.replaceWith(fresh.getElementById(part.id));
  }
  document.title = fresh.title;
  renewedMs = performance.now();
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  // The median, because a row that changes state moves far from its neighbours.
  const shifts = marks
    .map(([id, top]) => document.getElementById(id)?.getBoundingClientRect().top - top)
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  scrollBy(0, shifts[shifts.length >> 1] ?? 0);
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
  if (!answered) document.title = "No answer · stare-agent";
  else if (getSelection().isCollapsed || performance.now() - renewedMs > SELECTION_MS) renew(fresh);
}

async function keepFresh() {
  await refresh().finally(() => setTimeout(keepFresh, EVERY_MS));
}

setTimeout(keepFresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
