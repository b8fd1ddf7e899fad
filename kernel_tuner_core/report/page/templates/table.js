const PAGE_ROWS = 20;
const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array };
const TESTS = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/** The inverse of `packed` in columns.py. */
async function unpack(base64) {
  const deflated = new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))]);
  const buffer = await new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  let at = new Uint8Array(buffer).indexOf(10) + 1;
  const table = JSON.parse(new TextDecoder().decode(buffer.slice(0, at)));
  for (const column of table.columns) {
    const Kind = ARRAYS[column.type];
    column.cells = new Kind(buffer.slice(at, (at += table.rows * Kind.BYTES_PER_ELEMENT)));
  }
  return table;
}

function cellText({ labels, cells }, row) {
  const cell = cells[row];
  if (labels) return labels[cell];
  if (Number.isNaN(cell)) return "";
  const whole = Number.isInteger(cell) || Math.abs(cell) >= 1000;
  return whole && Math.abs(cell) < 1e12 ? Math.round(cell).toLocaleString("en") : cell.toPrecision(4);
}

/** Numbers in the column's order. Text is ranked as a person would: "tile2" before "tile10". */
function sortKeys({ labels, ordered, cells }) {
  if (!labels || ordered) return cells;
  const collator = new Intl.Collator("en", { numeric: true });
  const ranks = [];
  [...labels.keys()].sort((a, b) => collator.compare(labels[a], labels[b])).forEach((code, rank) => (ranks[code] = rank));
  return Uint32Array.from(cells, (code) => ranks[code]);
}

/** A test of a row for `name=value`, `name<value` and the like, or else for a word in any label. */
function termTest(term, columns) {
  const [, name, operator, wanted] = term.match(/^(.+?)(!=|<=|>=|=|<|>)(.+)$/) ?? [];
  const column = columns.find((each) => [name, `${name} (ms)`].includes(each.name.toLowerCase()));
  const byLabel = ({ labels, cells }, test) => {
    const passes = labels.map((label) => test(label.toLowerCase()));
    return (row) => passes[cells[row]];
  };
  if (!column) {
    const tests = columns.filter((each) => each.labels).map((each) => byLabel(each, (label) => label.includes(term)));
    return (row) => tests.some((test) => test(row));
  }
  if (column.labels) return byLabel(column, (label) => TESTS[operator](label === wanted ? 0 : label - wanted));
  return (row) => TESTS[operator](column.cells[row] - Math.fround(wanted));
}

class TrialTable {
  constructor(section, { columns, rows, objective, maximize, winners }) {
    this.columns = [{ name: "trial", cells: Uint32Array.from({ length: rows }, (_, row) => row + 1) }, ...columns];
    this.order = Uint32Array.from({ length: rows }, (_, row) => row);
    this.winners = new Set(winners);
    this.body = section.querySelector("tbody");
    this.status = section.querySelector("[role=status]");
    this.input = section.querySelector("input");
    [this.back, this.forth] = section.querySelectorAll(".controls button");
    this.input.addEventListener("input", () => this.filter());
    this.back.addEventListener("click", () => this.show(this.first - PAGE_ROWS));
    this.forth.addEventListener("click", () => this.show(this.first + PAGE_ROWS));
    const headings = section.querySelector("thead").insertRow();
    for (const column of this.columns) {
      column.heading = headings.appendChild(document.createElement("th"));
      const button = column.heading.appendChild(document.createElement("button"));
      button.textContent = column.name;
      button.addEventListener("click", () => this.sort(column, column.heading.getAttribute("aria-sort") === "ascending"));
    }
    this.statuses = this.columns.findLast((column) => column.name === "status");
    this.sort(this.columns[1 + objective], maximize);
  }

  sort(column, descending) {
    for (const { heading } of this.columns) heading.removeAttribute("aria-sort");
    column.heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    // Empty cells come last either way.
    const keys = Float64Array.from(sortKeys(column), (key) => (Number.isNaN(key) ? Infinity : descending ? -key : key));
    this.order.sort((a, b) => (keys[a] < keys[b] ? -1 : keys[a] > keys[b] ? 1 : 0));
    this.filter();
  }

  filter() {
    const terms = this.input.value.toLowerCase().replace(/\s*(!=|<=|>=|=|<|>)\s*/g, "$1").split(/\s+/);
    const tests = terms.filter(Boolean).map((term) => termTest(term, this.columns));
    this.rows = this.order.filter((row) => tests.every((test) => test(row)));
    this.show(0);
  }

  show(first) {
    this.first = first;
    const rows = this.rows.subarray(first, first + PAGE_ROWS);
    this.body.replaceChildren();
    for (const row of rows) {
      const line = this.body.insertRow();
      line.classList.toggle("won", this.winners.has(row));
      for (const column of this.columns) {
        const cell = line.insertCell();
        const text = (cell.textContent = cellText(column, row));
        if (text.length > 30) cell.title = text;
        cell.classList.toggle("bad", column === this.statuses && text !== "correct");
      }
    }
    const [from, to, all] = [first + 1, first + rows.length, this.rows.length].map((n) => n.toLocaleString("en"));
    this.status.textContent = rows.length ? `${from} to ${to} of ${all}` : "No trial matches";
    this.back.disabled = first === 0;
    this.forth.disabled = first + PAGE_ROWS >= this.rows.length;
  }
}

async function fillTables(root) {
  for (const section of root.querySelectorAll("[data-table]")) {
    if (section.closest("[hidden]")) continue;
    const packed = section.dataset.table;
    delete section.dataset.table;
    new TrialTable(section, await unpack(packed));
  }
}
