// Tooltips, table search and printing. The report is complete without this script.
"use strict";

const MISSING_VALUE_CODE = 65535;
const tooltip = document.getElementById("tooltip");

/**
 * Return the plate, well and value at (x, y), which are fractions of the figure's width and height.
 * `hoverData` comes from `attach_hover_data` in plots/style.py.
 */
function describePoint(hoverData, x, y) {
  const { box, column_count: columnCount, plate_names: plateNames, tile, wells } = hoverData;
  const [left, top, width, height] = box;
  const gridX = ((x - left) / width) * columnCount;
  const gridY = ((y - top) / height) * Math.ceil(plateNames.length / columnCount);
  if (gridX < 0 || gridX >= columnCount || gridY < 0) return undefined;
  const plateIndex = Math.floor(gridY) * columnCount + Math.floor(gridX);
  const plateName = plateNames[plateIndex];
  if (plateName === undefined || !tile) return plateName;

  const column = Math.floor((gridX % 1) * tile.width);
  const row = Math.floor((gridY % 1) * tile.height) - tile.header_rows;
  if (row < 0 || column >= tile.column_count) return plateName;
  const wellIndex = row * tile.column_count + column;
  const bytes = (hoverData.bytes ??= atob(hoverData.values));
  const offset = 2 * (plateIndex * wells.length + wellIndex);
  const code = bytes.charCodeAt(offset) + 256 * bytes.charCodeAt(offset + 1);
  const wellLabel = `${plateName} ${wells[wellIndex]}`;
  if (code === MISSING_VALUE_CODE) return wellLabel;
  const value = hoverData.low + code * hoverData.step;
  const isInteger = Math.abs(value) >= 100 && hoverData.step <= 1;
  const format = isInteger ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return `${wellLabel}: ${value.toLocaleString("en", format)}`;
}

for (const figure of document.querySelectorAll("figure[data-hover]")) {
  const svg = figure.querySelector("svg");
  let hoverData;
  svg.addEventListener("pointermove", (event) => {
    hoverData ??= JSON.parse(figure.dataset.hover);
    const bounds = svg.getBoundingClientRect();
    const x = (event.clientX - bounds.left) / bounds.width;
    const y = (event.clientY - bounds.top) / bounds.height;
    const text = describePoint(hoverData, x, y);
    tooltip.hidden = text === undefined;
    tooltip.textContent = text ?? "";
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
    tooltip.style.top = `${event.clientY + 14}px`;
  });
  svg.addEventListener("pointerleave", () => (tooltip.hidden = true));
}

for (const container of document.querySelectorAll(".table-container.scrollable")) {
  const searchInput = Object.assign(document.createElement("input"), { type: "search" });
  searchInput.placeholder = searchInput.ariaLabel = "Find in this table";
  const matchCount = Object.assign(document.createElement("span"), { className: "match-count" });
  const rows = [...container.querySelectorAll("tbody tr")];
  const filterRows = () => {
    const query = searchInput.value.trim().toLowerCase();
    const includesQuery = (cell) => cell.textContent.toLowerCase().includes(query);
    // Only the screen's style sheet hides `unmatched`, so a search does not affect a print.
    const matches = rows.filter(
      (row) => !row.classList.toggle("unmatched", ![...row.cells].some(includesQuery)),
    );
    const prefix = query ? `${matches.length.toLocaleString("en")} of ` : "";
    matchCount.textContent = `${prefix}${rows.length.toLocaleString("en")} rows`;
  };
  searchInput.addEventListener("input", filterRows);
  filterRows();
  container.before(searchInput, matchCount);
}

addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
