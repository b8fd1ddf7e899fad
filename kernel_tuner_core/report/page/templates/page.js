/** Fills in whatever is visible. `aria-busy` tells screen readers, and tests, when that is done. */
async function reveal() {
  document.body.setAttribute("aria-busy", "true");
  await Promise.all([drawFigures(document), fillTables(document)]);
  document.body.setAttribute("aria-busy", "false");
}

const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const other of tabs) {
      other.setAttribute("aria-selected", other === tab);
      document.getElementById(other.getAttribute("aria-controls")).hidden = other !== tab;
    }
    reveal();
  });
}
matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", reveal);
reveal();
