"use strict";

const figureSpecs = new WeakMap();

/** Draws in the page's present colours. Python names a colour by its CSS variable. */
function drawFigure(element) {
  if (!figureSpecs.has(element)) figureSpecs.set(element, element.querySelector("script").textContent);
  const style = getComputedStyle(element);
  const colour = (name) => (Array.isArray(name) ? name.map(colour) : style.getPropertyValue(name).trim());
  const isColour = (key) => key === "color" || key === "fillcolor";
  const { data, layout } = JSON.parse(figureSpecs.get(element), (key, value) => (isColour(key) ? colour(value) : value));
  const axis = (own) => ({
    gridcolor: colour("--line"),
    zeroline: false,
    zerolinecolor: colour("--faint"),
    automargin: true,
    ticklabelstandoff: 4,
    ...own,
    title: { font: { size: 12 }, standoff: 8, ...own?.title },
  });
  const themed = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: style.fontFamily, size: 12, color: colour("--muted") },
    showlegend: false,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: {
      align: "left",
      bgcolor: colour("--card"),
      bordercolor: colour("--faint"),
      font: { family: style.fontFamily, size: 12, color: colour("--text") },
    },
    ...layout,
    margin: { l: 8, r: 8, t: layout.showlegend ? 26 : 6, b: 24, ...layout.margin },
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
  return Plotly.react(element, data, themed, { displayModeBar: false, responsive: true });
}

/** One figure a task, so that the page answers while it draws. */
async function drawFigures(root) {
  for (const element of root.querySelectorAll(".figure")) {
    if (element.closest("[hidden]")) continue;
    await drawFigure(element);
    await new Promise((resolve) => setTimeout(resolve));
  }
}
