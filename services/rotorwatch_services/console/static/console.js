// Refreshes the page in place and submits its forms without navigation. Every page also works without JavaScript.
const REFRESH_INTERVAL_MS = 3000;
const REQUEST_TIMEOUT_MS = 20000;
const SEARCH_DEBOUNCE_MS = 200;
const main = document.querySelector("main");
const offlineBanner = document.querySelector("#offline");
const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
let lastUpdateTime = new Date();
let latestRequestId = 0; // responses to older requests are discarded

function localizeTimes(root) {
  for (const time of root.querySelectorAll("time[data-localize]")) time.textContent = timeFormat.format(new Date(time.dateTime));
}

// Patches only the differences, which preserves typed text, focus, selection and open forms.
function patchNode(current, updated) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.data !== updated.data) current.data = updated.data;
    return;
  }
  // Evidence above an open form is frozen: a change in its length would shift the form's controls.
  if (current.matches("output, .alarm:has(details[open]) > p") || current.isEqualNode(updated)) return;
  for (const name of new Set([...current.getAttributeNames(), ...updated.getAttributeNames()])) {
    const value = updated.getAttribute(name);
    if (name === "open" || name === "disabled" || value === current.getAttribute(name)) continue;
    value === null ? current.removeAttribute(name) : current.setAttribute(name, value);
  }
  // Conditional elements are matched by id, and moved only if reordered, because a move clears focus.
  // All other nodes are matched by position.
  const updatedIds = new Set([...updated.children].map((child) => child.id));
  for (const child of [...current.children]) if (child.id && !updatedIds.has(child.id)) removeElement(child);
  let cursor = current.firstChild;
  for (const child of [...updated.childNodes]) {
    const match = child.id && [...current.children].find((node) => node.id === child.id);
    while (cursor && cursor !== match && (match || cursor.classList?.contains("stale"))) cursor = skipNode(cursor);
    if (match && !cursor) current.append((cursor = match)); // reordered
    if (cursor?.nodeName === child.nodeName && cursor.id === child.id) {
      patchNode(cursor, child);
      cursor = cursor.nextSibling;
    } else current.insertBefore(child, cursor);
  }
  while (cursor) cursor = skipNode(cursor);
}

// Returns the next sibling. Removes the node unless it has an id: then it matches later, or contains an unsent note.
function skipNode(node) {
  const nextSibling = node.nextSibling;
  if (!node.id) node.remove();
  return nextSibling;
}

// An element with an unsent note is marked as stale instead, so that the text is not lost.
function removeElement(element) {
  const unsentNotes = [...element.querySelectorAll("textarea")].filter((note) => note.value);
  for (const note of unsentNotes) note.form.querySelector("output").value = "This action is no longer available. Your note was not sent.";
  unsentNotes.length ? element.classList.add("stale") : element.remove();
}

async function fetchPage(options) {
  // Not location.href: fetch rejects a URL that contains credentials.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => {
    throw new Error("the console does not respond");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.querySelector("main")) {
    throw new Error(page.querySelector("#error")?.textContent ?? `the console returned HTTP ${response.status}`);
  }
  return { page, url: new URL(response.url) };
}

function showPage(page) {
  localizeTimes(page);
  document.title = page.title;
  patchNode(main, page.querySelector("main"));
  lastUpdateTime = new Date();
  offlineBanner.hidden = true;
}

async function refreshPage() {
  const requestId = ++latestRequestId;
  try {
    const { page } = await fetchPage();
    if (requestId === latestRequestId) showPage(page);
  } catch (error) {
    if (requestId !== latestRequestId || main.querySelector("#failure")) return;
    offlineBanner.textContent = `Not updated since ${lastUpdateTime.toLocaleTimeString()}: ${error.message}`;
    offlineBanner.hidden = false;
  }
}

async function pollPage() {
  if (!document.hidden) await refreshPage();
  setTimeout(pollPage, REFRESH_INTERVAL_MS);
}

async function submitForm(form) {
  const fields = new URLSearchParams(new FormData(form));
  const localStart = form.querySelector("[type=datetime-local]")?.value;
  if (localStart) fields.set("start", new Date(localStart).toISOString());
  if (fields.get("by")) localStorage.by = fields.get("by");
  const [button, output] = [form.querySelector("button"), form.querySelector("output")];
  button.disabled = true;
  try {
    const { page, url } = await fetchPage({ method: "POST", body: fields });
    form.reset();
    form.closest("details").open = false;
    if (url.pathname !== location.pathname) return location.assign(url);
    ++latestRequestId;
    history.replaceState(null, "", url.search);
    showPage(page);
  } catch (error) {
    output.value = `Not confirmed: ${error.message}`;
  } finally {
    button.disabled = false;
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  submitForm(event.target);
});

document.addEventListener("toggle", ({ target }) => {
  const nameInput = target.querySelector("[name=by]");
  if (nameInput && !nameInput.value) nameInput.value = localStorage.by ?? "";
}, true);

let searchTimer;
document.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
    refreshPage();
  }, SEARCH_DEBOUNCE_MS);
});

localizeTimes(document);
if ("live" in main.dataset) {
  setTimeout(pollPage, REFRESH_INTERVAL_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refreshPage());
}
