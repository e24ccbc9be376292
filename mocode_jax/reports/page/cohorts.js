// Each animal as a dot, for the column of data.table and the measure that are chosen. It is drawn as it comes into view.

function drawCohorts() {
  const { cohorts, measures, level } = data.comparisons[byId("by").selectedIndex];
  const { unit, columns } = measures[byId("measure").value];
  const width = 0.8 / cohorts.length;
  const traces = cohorts.flatMap(([cohort, color], i) => {
    const dots = { x: [], y: [], text: [], name: plotlyText(cohort), mode: "markers", marker: { color, size: 6, opacity: 0.75 }, hoverinfo: "y+text" };
    const medians = { x: [], y: [], mode: "lines", line: { color }, showlegend: false, hoverinfo: "skip" };
    columns.forEach((column, place) => {
      const [own, centre] = [column.dots.filter(([name]) => name === cohort), place - 0.4 + (i + 0.5) * width];
      own.forEach(([, animal, value], n) => {
        dots.x.push(centre + (((n * 0.618) % 1) - 0.5) * width * 0.5);
        dots.y.push(value);
        dots.text.push(plotlyText(animal));
      });
      const sorted = own.map(dot => dot[2]).sort((a, b) => a - b);
      const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
      medians.x.push(centre - 0.45 * width, centre + 0.45 * width, null);
      medians.y.push(median, median, null);
    });
    return [dots, medians];
  });
  const star = (column, x) => (column.q <= level ? [{ x, y: 1, yref: "paper", yanchor: "bottom", text: "*", font: { size: 18 }, showarrow: false }] : []);
  const ticktext = columns.map(({ groups }) => plotlyText(groups.map(groupName).join(" → ")));
  const layout = {
    xaxis: { tickvals: [...columns.keys()], ticktext, automargin: true, showgrid: false, zeroline: false },
    yaxis: { title: { text: unit }, rangemode: "tozero" },
    annotations: columns.flatMap(star), margin: { t: 30, l: 60, r: 10 }, hovermode: "closest",
  };
  Plotly.react(byId("dots"), traces, layout, { displayModeBar: false, responsive: true, showTips: false });
  document.querySelectorAll(".findings").forEach((findings, i) => (findings.hidden = i !== byId("by").selectedIndex));
}

if (data.comparisons.length) {
  const inView = new IntersectionObserver(entries => entries.some(entry => entry.isIntersecting) && drawCohorts());
  inView.observe(byId("dots"));
  for (const id of ["by", "measure"]) byId(id).addEventListener("change", drawCohorts);
}
