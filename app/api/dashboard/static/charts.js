// Draws each figure that the server put in the page, in the colours of the current theme.
"use strict";

function themed(value, key, style) {
  if (Array.isArray(value)) return value.map((item) => themed(item, key, style));
  if (value && typeof value === "object") {
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, themed(item, name, style)]));
  }
  // Only under a colour's key, so that no label is taken for one.
  const isVariable = key.includes("color") && typeof value === "string" && value.startsWith("--");
  return isVariable ? style.getPropertyValue(value).trim() : value;
}

function drawCharts() {
  const style = getComputedStyle(document.body);
  const axis = {
    automargin: true,
    fixedrange: true,
    zeroline: false,
    zerolinecolor: "--muted",
    ticks: "",
    gridcolor: "--line",
    ticklabelstandoff: 6,
    title: { standoff: 10, font: { size: 12 } },
  };
  const template = {
    layout: {
      font: { family: style.fontFamily, size: 12, color: "--muted" },
      paper_bgcolor: "--surface",
      plot_bgcolor: "--surface",
      margin: { t: 8, r: 12, b: 8, l: 8 },
      // Otherwise Plotly takes every touch for a drag, and nothing scrolls.
      dragmode: false,
      xaxis: axis,
      yaxis: axis,
      legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
      hoverlabel: { align: "left", bgcolor: "--surface", bordercolor: "--control", font: { color: "--text" } },
    },
  };
  for (const source of document.querySelectorAll("script[data-chart]")) {
    const { data, layout } = JSON.parse(source.textContent);
    const figure = themed({ data, layout: { ...layout, template } }, "", style);
    const config = { displayModeBar: false, responsive: true, typesetMath: false };
    Plotly.react(source.dataset.chart, figure.data, figure.layout, config);
  }
}

// A chart that is wider than the screen opens at the part that matters.
function scrollToFocus() {
  for (const chart of document.querySelectorAll(".scroll > .chart")) {
    const frame = chart.parentElement;
    frame.scrollLeft = (chart.layout.meta?.focus ?? 0) * frame.scrollWidth - frame.clientWidth / 2;
  }
}

drawCharts();
scrollToFocus();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
