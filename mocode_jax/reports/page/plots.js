// Plotly takes a second to start, so it waits until a plot is about to come into view, and the cards are drawn.

const approaching = new IntersectionObserver(entries => {
  if (!entries.some(entry => entry.isIntersecting)) return;
  approaching.disconnect();
  setTimeout(() => {
    for (const { textContent } of document.querySelectorAll("script.plots")) document.body.append(element("script", { textContent }));
  }, 1000 - performance.now());
}, { rootMargin: "200px" });
for (const section of document.querySelectorAll("#ethogram, #cohorts")) approaching.observe(section);
