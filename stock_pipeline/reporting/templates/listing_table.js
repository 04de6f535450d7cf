// Search, filter, page and download the listings. Values reach the DOM only as text nodes.

const PAGE_SIZE = 20;
// A spreadsheet evaluates a cell that starts with one of these, even after whitespace.
// cli/output.py has the same pattern.
const FORMULA_PATTERN = /^(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])/;

const getElement = (id) => document.getElementById(id);
const columns = JSON.parse(getElement("listing-columns").textContent);
const columnsByTitle = new Map(columns.map((column) => [column.title, column]));
const allRows = [...columns[0].indexes.keys()];
const searchTexts = buildSearchTexts();
const dealerKeys = allRows.map(
  (row) => `${columnsByTitle.get("Provider").indexes[row]}/${columnsByTitle.get("Dealer").indexes[row]}`,
);
let matchingRows = allRows;
let firstIndex = 0;

function getValue(title, row) {
  const column = columnsByTitle.get(title);
  return column ? column.values[column.indexes[row]] : "";
}

// Hyphens are ignored, so that `abc-123` finds the registration ABC123.
function normalizeText(text) {
  return text.toLowerCase().replaceAll("-", "");
}

function buildSearchTexts() {
  // Suggestions and fixes name other vehicles and codes, and would give false matches.
  const searched = columns
    .filter(({ title }) => !["Suggested keys", "Fix", "Row"].includes(title))
    .map(({ values, indexes }) => ({ values: values.map(normalizeText), indexes }));
  return allRows.map((row) => searched.map(({ values, indexes }) => values[indexes[row]]).join("\n"));
}

function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  element.className = className;
  element.append(...children);
  return element;
}

// Wrap each word and path segment, so that the browser does not break a name at a hyphen.
function createLine(className, ...texts) {
  const words = texts.join(" ").split(" ").filter(Boolean);
  const toSpans = (word) => word.split(/(?<=\/)/).map((part) => createElement("span", "name", part));
  return createElement("p", className, ...words.flatMap((word) => [...toSpans(word), " "]));
}

function createRow(row) {
  const get = (title) => getValue(title, row);
  const heading = createElement(
    "p", "",
    createElement("strong", "name", get("Stock number") || "No stock number"), " ",
    createElement("span", "status", get("Status")),
  );
  const suggestions = get("Suggested keys").split("\n").filter(Boolean);
  const cells = [
    [heading, createLine("", get("Dealer")), createLine("secondary", get("Provider"))],
    [
      createLine("", get("Year"), get("Make"), get("Model")),
      createLine("secondary", get("Registration"), get("VIN")),
    ],
    [createLine("", get("Problem")), createLine("secondary", `${get("File")}, row\u00a0${get("Row")}`)],
    [
      createLine("", get("Fix"), suggestions.length ? "Suggested keys:" : ""),
      ...suggestions.map((text) => createLine("suggestion", text)),
    ],
  ];
  return createElement("tr", "", ...cells.map((lines) => createElement("td", "", ...lines)));
}

function showPage(index) {
  firstIndex = index;
  const rows = matchingRows.slice(index, index + PAGE_SIZE);
  const [first, last, total] = [index + 1, index + rows.length, matchingRows.length];
  const format = (count) => count.toLocaleString("en-AU");
  getElement("listing-rows").replaceChildren(...rows.map(createRow));
  getElement("match-count").textContent = total
    ? `${format(first)}–${format(last)} of ${format(total)}`
    : "No listing matches.";
  getElement("pages").hidden = total <= PAGE_SIZE;
  getElement("previous-page").disabled = index === 0;
  getElement("next-page").disabled = last === total;
  getElement("download").disabled = total === 0;
}

function turnPage(offset) {
  showPage(firstIndex + offset);
  getElement("listings").scrollIntoView();
}

function applyFilters() {
  const terms = normalizeText(getElement("search").value).split(/\s+/).filter(Boolean);
  const dealerKey = getElement("dealer-filter").value;
  matchingRows = allRows.filter(
    (row) =>
      (!dealerKey || dealerKeys[row] === dealerKey) &&
      terms.every((term) => searchTexts[row].includes(term)),
  );
  showPage(0);
}

function fillDealerFilter() {
  const rowByDealerKey = new Map(dealerKeys.map((key, row) => [key, row]));
  const options = [...rowByDealerKey].map(
    ([key, row]) => new Option(`${getValue("Dealer", row)} (${getValue("Provider", row)})`, key),
  );
  const collator = new Intl.Collator("en-AU", { numeric: true });
  getElement("dealer-filter").append(...options.sort((a, b) => collator.compare(a.text, b.text)));
  getElement("dealer-filter").hidden = options.length === 1;
}

function formatCsvCell(text) {
  return `"${FORMULA_PATTERN.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function downloadCsv() {
  const cells = columns.map(({ values, indexes }) => ({ values: values.map(formatCsvCell), indexes }));
  const lines = [
    columns.map(({ title }) => formatCsvCell(title)).join(),
    ...matchingRows.map((row) => cells.map(({ values, indexes }) => values[indexes[row]]).join()),
  ];
  // Without a byte order mark, Excel does not read the file as UTF-8.
  const blob = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: "listings.csv",
  });
  link.click();
}

getElement("search").addEventListener("input", applyFilters);
getElement("dealer-filter").addEventListener("change", applyFilters);
getElement("download").addEventListener("click", downloadCsv);
getElement("previous-page").addEventListener("click", () => turnPage(-PAGE_SIZE));
getElement("next-page").addEventListener("click", () => turnPage(PAGE_SIZE));
fillDealerFilter();
applyFilters();
