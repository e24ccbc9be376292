// A row for each recording. It is sampled anew for the span in view, so its cost does not grow with the hours.
"use strict";

(async () => {
  const COLUMNS = 1400, STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600];
  const [plot, choice] = [byId("plot"), byId("layer")];
  const recordings = data.recordings.filter(recording => recording.layers);
  const layers = await Promise.all(recordings.map(layersOf));
  const longest = Math.max(...recordings.map(recording => recording.seconds), 0.1);
  let [range, marked] = [[0, longest], null];
  choice.append(...[...new Set(layers.flatMap(Object.keys))].map(name => new Option(name)));

  function draw() {
    const [layer, span] = [choice.value, range[1] - range[0]];
    const colours = (layer === "groups" ? data.groups : data.labels).colours;
    const x = Array.from({ length: COLUMNS }, (_, i) => range[0] + (span * (i + 0.5)) / COLUMNS);
    const z = layers.map((own, row) => x.map(time => own[layer]?.at(time) ?? (time < recordings[row].seconds ? -1 : null)));
    const scale = ["#e8e8e8", ...colours];
    const colorscale = scale.flatMap((colour, i) => [[i / scale.length, colour], [(i + 1) / scale.length, colour]]);
    const step = STEPS.find(step => step >= span / 10) ?? 86400 * Math.ceil(span / 864000);
    const tickvals = Array.from({ length: 12 }, (_, i) => step * (Math.ceil(range[0] / step) + i));
    const rowHeight = Math.max(14, Math.min(36, 280 / recordings.length));
    const line = (x0, x1, y0, y1, color) => ({ type: "line", x0, x1, y0, y1, line: { color, width: 2 } });
    const shapes = marked ? [line(marked.x, marked.x, marked.y - 0.5, marked.y + 0.5, "black")] : [];
    const shortened = name => (name.length > 30 ? `${name.slice(0, 29)}…` : name);
    const xaxis = { range: [...range], tickvals, ticktext: tickvals.map(x => clock(x, step < 0.1 ? 2 : +(step < 1))), side: "top", showgrid: false, zeroline: false };
    const yaxis = {
      range: [recordings.length - 0.5, -0.5], fixedrange: true, automargin: true, showgrid: false, zeroline: false, tickfont: { size: 11 },
      tickvals: [...recordings.keys()], ticktext: recordings.map(({ name }) => plotlyText(shortened(name))),
    };
    const heatmap = { type: "heatmap", x, z, colorscale, zmin: -1.5, zmax: colours.length - 0.5, ygap: 2, showscale: false, hoverinfo: "none" };
    const layout = { xaxis, yaxis, shapes, height: 36 + rowHeight * recordings.length, margin: { t: 30, b: 6, l: 10, r: 24 } };
    return Plotly.react(plot, [heatmap], layout, { displayModeBar: false, responsive: true, doubleClick: false, showTips: false });
  }

  function drawLegend() {
    const layer = choice.value;
    const values = [...new Set(layers.flatMap(own => [...new Set(own[layer]?.values)]))].sort((a, b) => a - b);
    const swatch = value => element("i", { className: "swatch", style: `background: ${valueColour(layer, value)}` });
    byId("legend").replaceChildren(...values.map(value => element("span", {}, swatch(value), valueName(layer, value))));
  }

  function show(centre, span) {
    span = Math.min(Math.max(span, 0.1), longest);
    const start = Math.min(Math.max(centre - span / 2, 0), longest - span);
    range = [start, start + span];
    draw();
  }

  await draw();
  drawLegend();
  const zoom = (factor, shift = 0) => () => {
    const [span, inView] = [range[1] - range[0], marked && range[0] <= marked.x && marked.x <= range[1]];
    show(inView && !shift ? marked.x : range[0] + span * (0.5 + shift), span * factor);
  };
  const buttons = { closer: zoom(1 / 4), further: zoom(4), whole: zoom(Infinity), earlier: zoom(1, -0.5), later: zoom(1, 0.5) };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
  choice.addEventListener("change", () => draw().then(drawLegend));
  document.addEventListener("renamed", drawLegend);
  plot.on("plotly_relayout", ({ "xaxis.range[0]": start, "xaxis.range[1]": stop }) => stop > start && show((start + stop) / 2, stop - start));
  plot.on("plotly_hover", ({ points: [{ x, y }] }) => {
    const value = layers[y][choice.value]?.at(x) ?? null;
    byId("pointer").textContent = `${recordings[y].name} · ${clock(x, 2)} · ${value === null ? "none" : valueName(choice.value, value)}`;
  });
  plot.on("plotly_click", ({ points: [{ x, y }] }) => {
    marked = { x, y };
    draw();
    play(y, x);
  });
})();
