// Fetches the page again and swaps its live parts, keeping the reader's focus and scrolling.
"use strict";

const PAUSE_MS = 5000;
const TIMEOUT_MS = 30000;
const FOCUSABLE = "a[href], button, [tabindex]";

function isBeingCopied(part) {
  return !getSelection().isCollapsed && getSelection().containsNode(part, true);
}

function swap(part, fresh) {
  if (!fresh || fresh.innerHTML === part.innerHTML || isBeingCopied(part)) return;
  const name = (element) => element.getAttribute("href") ?? element.getAttribute("aria-label");
  const focused = part.contains(document.activeElement) && name(document.activeElement);
  const offsets = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = offsets[index] ?? 0));
  if (focused) [...part.querySelectorAll(FOCUSABLE)].find((one) => name(one) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const problem = document.getElementById("live-problem");
  try {
    // Spelled out, since fetch refuses an address that was opened with a password in it.
    const address = location.origin + location.pathname + location.search;
    const reply = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!reply.ok) {
      problem.textContent = `Out of date: the server answered ${reply.status}.`;
      return;
    }
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const parts = [...document.querySelectorAll("[data-live]")];
    for (const part of parts) swap(part, page.getElementById(part.id));
    problem.textContent = parts.some(isBeingCopied) ? "Paused where text is selected." : "";
    for (const part of parts) part.classList.toggle("paused", isBeingCopied(part));
  } catch {
    problem.textContent = "Out of date: the server does not answer.";
  }
}

async function keepRefreshing() {
  const start = performance.now();
  if (document.getElementById("live-switch").checked && !document.hidden) await refresh();
  // A server that answers slowly is asked less often.
  setTimeout(keepRefreshing, Math.min(Math.max(PAUSE_MS, 10 * (performance.now() - start)), TIMEOUT_MS));
}

setTimeout(keepRefreshing, PAUSE_MS);
