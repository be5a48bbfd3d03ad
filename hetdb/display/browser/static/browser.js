// Sends each click to the server as a change of the query string, and renders the response.
// The Python views decide what a click means and what is drawn.
"use strict";

const POLL_INTERVAL_MILLISECONDS = 2000;
const MAX_PRESS_MILLISECONDS = 3000;
const getElement = (id) => document.getElementById(id);
// The JSON that each fragment, axis and layer was last rendered from.
const renderedContent = new Map();
let latestResponse = {};
let requestQueue = Promise.resolve();
let pendingRequestCount = 0;
// The `.range` elements with typed text that has not been applied.
const editedRanges = new Set();
let pointerRelease = Promise.resolve();

// Bokeh would treat a slow drag as a long press, and two quick clicks as a double click.
Object.assign(Bokeh.require("core/ui_gestures").UIGestures, {
  press_threshold: 3_600_000,
  doubletap_threshold: 0,
});

// Bokeh reads the computed style for each label and glyph, which slows every repaint. This
// page sets none of its CSS variables, and gives every font size in pixels.
Bokeh.require("core/visuals/visual").VisualProperties.prototype._get_css_value = () => "";
Object.defineProperty(Bokeh.require("models/plots/plot_canvas").PlotView.prototype, "base_font_size", {
  value: 13,
});

const bokehDocumentPromise = fetch("figures")
  .then((response) => response.json())
  .then((json) => Bokeh.require("document").Document.from_json(json));
let figureViews = null;

/**
 * Apply `change`, such as "qe=0.1,0.2". Requests are queued, so that no quick click is lost.
 * With `replaceHistory`, the change adds no entry to the browser's history.
 */
function applyChange(change = "", { replaceHistory = false } = {}) {
  document.body.ariaBusy = "true";
  pendingRequestCount += 1;
  requestQueue = requestQueue
    .then(() => loadViews(change, replaceHistory))
    .catch(showConnectionError)
    .then(() => {
      pendingRequestCount -= 1;
      document.body.ariaBusy = String(pendingRequestCount > 0);
    });
  return requestQueue;
}

async function loadViews(change, replaceHistory) {
  const query = location.search.slice(1);
  const response = await fetch(`views?${new URLSearchParams({ query, change })}`);
  if (!response.ok) {
    const reason = response.status < 500 ? await response.text() : "The terminal says why.";
    if (change) return showWarning(`That did not work: ${reason}`);
    return showError(reason);
  }
  const json = await response.json();
  await pointerRelease;
  // Back or Forward was pressed meanwhile, and has queued its own request.
  if (location.search.slice(1) !== query) return;
  latestResponse = json;
  if (latestResponse.query !== query) {
    const url = latestResponse.query ? `?${latestResponse.query}` : location.pathname;
    history[change && !replaceHistory ? "pushState" : "replaceState"](null, "", url);
  }
  showError(latestResponse.error);
  if (!latestResponse.error) await renderResponse(latestResponse);
}

/** Record `content` as rendered for `key`. Return whether it differs from the previous content. */
function recordContentChange(key, content) {
  const json = JSON.stringify(content);
  const hasChanged = renderedContent.get(key) !== json;
  renderedContent.set(key, json);
  return hasChanged;
}

/** Update the page from a response of `build_response` in views.py, and wait until it is painted. */
async function renderResponse({ fragments, inputs, drawings }) {
  for (const [id, html] of Object.entries(fragments)) {
    if (recordContentChange(id, html)) {
      const template = Object.assign(document.createElement("template"), { innerHTML: html });
      patchChildren(getElement(id), template.content);
    }
  }
  // A later request has newer values.
  if (pendingRequestCount === 1) updateControls(inputs);
  if (!editedRanges.size) showWarning("");
  const bokehDocument = await bokehDocumentPromise;
  for (const [name, drawing] of Object.entries(drawings)) {
    updateFigure(bokehDocument, name, drawing);
  }
  figureViews ??= await mountFigures(bokehDocument);
  await Promise.all(figureViews.roots.map((view) => view.ready));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

/** Update the children of `node` in place, which keeps their focus, scroll and typed text. */
function patchChildren(node, source) {
  const children = [...node.childNodes];
  const sourceChildren = [...source.childNodes];
  sourceChildren.forEach((sourceChild, index) => {
    const child = children[index];
    if (!child) node.append(sourceChild);
    else if (!child.isEqualNode(sourceChild)) patchNode(child, sourceChild);
  });
  for (const child of children.slice(sourceChildren.length)) child.remove();
}

function patchNode(node, source) {
  const isSameElement =
    node.tagName && node.tagName === source.tagName && node.dataset.key === source.dataset.key;
  if (!isSameElement) return node.replaceWith(source);
  for (const name of node.getAttributeNames()) {
    if (!source.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of source.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, source);
}

/** Set every control to the state in force, except a range that is being typed. */
function updateControls(inputs) {
  if (getElement("search").value !== inputs.search) getElement("search").value = inputs.search;
  for (const option of document.querySelectorAll("option[selected]")) option.selected = true;
  for (const box of document.querySelectorAll("[type=checkbox]")) box.checked = box.defaultChecked;
  for (const range of document.querySelectorAll(".range")) {
    if (editedRanges.has(range)) continue;
    const boxes = [...range.querySelectorAll("input")];
    const values = boxes.map((box) => inputs[box.id]);
    // Reversed bounds stay as typed, or retyping 10–20 as 45–55 would move 20 to the first box.
    const bounds = readBounds(range);
    if (isReversed(bounds) && bounds.every((bound, i) => Number(bound) === parseFloat(values[1 - i]))) continue;
    boxes.forEach((box, index) => {
      box.ariaInvalid = null;
      if (box.value !== values[index]) box.value = values[index];
    });
  }
}

/** Return the number in `text` with a decimal point: "" if it is blank, null if it is invalid. */
function parseBound(text) {
  const trimmed = text.trim().replace("−", "-");
  // In "1,000" the comma could also separate thousands.
  if (/^[1-9]\d{0,2},\d{3}$/.test(trimmed)) return null;
  const decimal = trimmed.replace(",", ".");
  const isNumber = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(decimal) && isFinite(decimal);
  return isNumber ? String(Number(decimal)) : trimmed === "" ? "" : null;
}

const readBounds = (range) => [...range.querySelectorAll("input")].map((box) => parseBound(box.value));
const isReversed = ([low, high]) => Boolean(low && high) && Number(low) > Number(high);

/** Apply the typed bounds of `range`. Return false, and show why, if one is not a number. */
function commitRange(range) {
  if (!editedRanges.has(range)) return true;
  const boxes = [...range.querySelectorAll("input")];
  const bounds = readBounds(range);
  boxes.forEach((box, index) => (box.ariaInvalid = bounds[index] === null ? "true" : null));
  const invalidBox = boxes[bounds.indexOf(null)];
  if (invalidBox) {
    showWarning(
      `${invalidBox.ariaLabel}: “${invalidBox.value}” is not applied. ` +
        "Write a number such as 45.5 or 45,5, without a separator for thousands.",
    );
    return false;
  }
  editedRanges.delete(range);
  applyChange(encodeChange(range.dataset.index, bounds.some(Boolean) ? bounds.join() : ""));
  return true;
}

/** Apply everything that is typed, and wait for it. Return false if a bound is invalid. */
async function flushChanges() {
  const isValid = [...editedRanges].map(commitRange).every(Boolean);
  await requestQueue;
  return isValid;
}

function mountFigures(bokehDocument) {
  const containers = bokehDocument.roots().map((plot) => getElement(`figure-${plot.name}`));
  return Bokeh.embed.add_document_standalone(bokehDocument, document.body, containers);
}

function updateFigure(bokehDocument, name, { x, y, layers }) {
  // Bokeh would parse a bare string between dollar signs as TeX.
  const toPlainText = (text) => new (Bokeh.require("models/text").PlainText)({ text });
  for (const [axisName, { title, ticks }] of Object.entries({ x, y })) {
    const key = `${name}.${axisName}`;
    if (!recordContentChange(key, [title, ticks])) continue;
    const axis = bokehDocument.get_model_by_name(key);
    const tickLabels = new Map(ticks.map(([position, text]) => [position, toPlainText(text)]));
    axis.ticker.ticks = ticks.map(([position]) => position);
    axis.setv({
      axis_line_alpha: ticks.length ? 1 : 0,
      axis_label: title ? toPlainText(title) : null,
      major_label_overrides: tickLabels,
    });
  }
  for (const [layer, columns] of Object.entries(layers)) {
    const key = `${name}.${layer}`;
    if (recordContentChange(key, columns)) bokehDocument.get_model_by_name(key).data = columns;
  }
}

/** Show `message` instead of the views. An empty `message` shows the views again. */
function showError(message) {
  getElement("error").hidden = !message;
  getElement("error").querySelector("p").textContent = message ?? "";
  for (const id of ["controls", "summary", "notices", "views"]) {
    getElement(id).hidden = Boolean(message);
  }
}

/** Show why the last input was not applied. An empty `message` hides the warning. */
function showWarning(message) {
  Object.assign(getElement("input-warning"), { textContent: message, hidden: !message });
}

function showConnectionError(error) {
  latestResponse.version = null;
  showError(
    `The page has lost hetdb browse (${error.message}). Open the address that it prints next.`,
  );
}

/** Reload the views whenever the database file's version changes. */
async function pollVersion() {
  try {
    const response = document.hidden ? null : await fetch(`version${location.search}`);
    if (response?.status === 403) showError(await response.text());
    if (response?.ok && (await response.json()) !== latestResponse.version) await applyChange();
  } catch (error) {
    showConnectionError(error);
  }
  setTimeout(pollVersion, POLL_INTERVAL_MILLISECONDS);
}

/** Copy the selection's query if `kind` is "sql", or else the page's URL. */
async function copySelection(kind) {
  if (await flushChanges()) await copyText(kind === "sql" ? latestResponse.sql : location.href);
}

async function downloadSelection(fileName) {
  if (await flushChanges()) location.assign(`${fileName}${location.search}`);
}

async function copyText(text) {
  const dialog = getElement("copy-dialog");
  // Browsers offer the clipboard only on localhost and over HTTPS.
  const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  dialog.querySelector("h2").textContent = isCopied ? "Copied to the clipboard" : "Copy this";
  dialog.querySelector("textarea").value = text;
  dialog.showModal();
  if (!isCopied) dialog.querySelector("textarea").select();
}

const encodeChange = (key, value) => new URLSearchParams({ [key]: value }).toString();

// The callbacks in figures.py call the handlers.
window.hetdb = {
  applyChange,
  handleTap(source) {
    const link = source.data.link[source.inspected.indices[0]];
    if (link) applyChange(link);
  },
  handleDrag(index, { geometry, final }) {
    const { end, ticks } = latestResponse.drawings[index].x;
    if (!final || !ticks.length) return;
    const digits = Math.max(0, Math.ceil(Math.log10(100 / end)));
    const bounds = [geometry.x0, geometry.x1].map((x) => Math.min(Math.max(x, 0), 1) * end);
    editedRanges.delete(document.querySelector(`.range[data-index=${index}]`));
    document.activeElement.blur();
    applyChange(encodeChange(index, bounds.map((value) => Number(value.toFixed(digits))).join()));
  },
};

// A press blurs a range, whose response must not move the target before the click completes.
function holdRendering({ target }) {
  if (!target.closest("button, a, [type=checkbox], .figure")) return;
  const { promise, resolve } = Promise.withResolvers();
  const listeners = new AbortController();
  for (const type of ["pointerup", "pointercancel", "contextmenu"]) {
    const options = { capture: true, signal: listeners.signal };
    window.addEventListener(type, () => setTimeout(resolve), options);
  }
  setTimeout(resolve, MAX_PRESS_MILLISECONDS);
  pointerRelease = promise.then(() => listeners.abort());
}

window.addEventListener("pointerdown", holdRendering, { capture: true });
document.addEventListener("click", (event) => {
  const { link, copy, command, file, close } =
    event.target.closest("button, input, a")?.dataset ?? {};
  if (link !== undefined) {
    // Clear, or a chip, also discards an invalid bound.
    if (event.target.closest("#summary")) editedRanges.clear();
    applyChange(link);
  }
  if (copy) copySelection(copy);
  if (command) copyText(command);
  if (file) {
    event.preventDefault();
    downloadSelection(file);
  }
  if (close !== undefined) getElement("copy-dialog").close();
});
document.addEventListener("input", ({ target }) => {
  if (target.closest(".range")) editedRanges.add(target.closest(".range"));
});
document.addEventListener("keydown", ({ target, key }) => {
  if (key === "Enter" && target.closest(".range")) commitRange(target.closest(".range"));
});
document.addEventListener("focusout", ({ target, relatedTarget }) => {
  const range = target.closest(".range");
  // On the way to its other box, a reversed range is only half typed.
  if (range && !(range.contains(relatedTarget) && isReversed(readBounds(range)))) commitRange(range);
});
document.addEventListener("change", ({ target }) => {
  if (target.matches("select")) applyChange(encodeChange(target.name, target.value));
});
getElement("search").addEventListener("input", ({ target }) => {
  applyChange(encodeChange("search", target.value), { replaceHistory: true });
});
window.addEventListener("popstate", () => {
  editedRanges.clear();
  applyChange();
});

applyChange().then(pollVersion);
