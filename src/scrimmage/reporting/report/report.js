"use strict";
(async () => {
  const packed = Uint8Array.from(atob(document.getElementById("plotly").textContent), (c) => c.charCodeAt(0));
  const library = document.createElement("script");
  library.textContent = await new Response(
    new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).text();
  document.head.append(library);

  const { groups, charts } = JSON.parse(document.getElementById("charts").textContent);
  const axisButtons = document.querySelectorAll("[data-axis]");
  let axis = "steps";

  // Plotly reads tags and entities in a name.
  const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  function traces(series) {
    const { x, mean, low, high } = series[axis] ?? series.steps;
    const { name, line } = groups[series.group];
    const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
    const middle = {
      x,
      y: mean,
      name: asText(name.length > 40 ? name.slice(0, 39) + "…" : name),
      mode: x.length < 30 ? "lines+markers" : "lines",
      line: { ...line, width: 2 },
      customdata: low?.map((value, index) => [value, high[index]]),
      hovertemplate: low ? "<br>%{y:.4~g} (%{customdata[0]:.4~g} to %{customdata[1]:.4~g})" : "%{y:.4~g}",
    };
    if (!low) return [middle];
    return [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: line.color + "30" }, middle];
  }

  async function draw() {
    const colour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
    const grid = { gridcolor: colour("--line"), zerolinecolor: colour("--line"), automargin: true };
    for (const [index, chart] of charts.entries()) {
      const title = { text: chart.series[0][axis] ? axis : "steps", standoff: 4 };
      const layout = {
        margin: { l: 8, r: 8, t: 8, b: 8 },
        paper_bgcolor: "rgba(0,0,0,0)",
        plot_bgcolor: "rgba(0,0,0,0)",
        font: { color: colour("--ink"), size: 12, family: "system-ui, sans-serif" },
        showlegend: false,
        hovermode: "x unified",
        hoverlabel: { bgcolor: colour("--card"), bordercolor: colour("--line"), namelength: -1 },
        xaxis: { ...grid, title, spikethickness: -2, spikecolor: colour("--faint"), hoverformat: ",.0f" },
        yaxis: { ...grid },
      };
      const options = { responsive: true, displayModeBar: false, showTips: false };
      await Plotly.react(`chart-${index}`, chart.series.flatMap(traces), layout, options);
    }
    document.body.dataset.drawn = axis;
  }

  for (const button of axisButtons) {
    button.addEventListener("click", () => {
      axis = button.dataset.axis;
      for (const other of axisButtons) other.setAttribute("aria-pressed", other === button);
      draw();
    });
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
})();
