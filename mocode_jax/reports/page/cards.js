// The examples on the cards. Only those on the screen are drawn.

const PAUSE = 0.4;  // seconds between two showings
const visible = new Set(), painters = new Map(), examples = new Map();  // by canvas
const watcher = new IntersectionObserver(async entries => {
  for (const { target, isIntersecting } of entries) visible[isIntersecting ? "add" : "delete"](target);
  for (const canvas of visible) {
    const waiting = examples.get(canvas);
    if (examples.delete(canvas)) examplePainter(...waiting).then(painter => painters.set(canvas, painter).get(canvas)(0));
  }
});

// In pixels: the height of the skeleton or traces, the side of the video, and the room that it takes above them.
function sizes(canvas, example) {
  const width = canvas.clientWidth;
  const side = example.channels ? Math.min(width, 120) : width;
  return { width, own: example.channels ? 84 : width, side, top: example.video ? side : 0 };
}

// A bar along the bottom has the group's colour while the bout lasts.
async function examplePainter(canvas, example, colour) {
  const motion = await unpackMotion(example);
  const clip = example.video && element("img", { src: example.video.image });
  await clip?.decode();
  const [first, length] = [motion.times[0], Math.max(motion.times.at(-1) - motion.times[0], 0.01)];
  return seconds => {
    const time = first + Math.min(seconds % (length + PAUSE), length);
    const { width, own, side, top } = sizes(canvas, example);
    const context = pen(canvas, width, top + own + 4);
    const x = moment => (width * (moment - first)) / length;
    if (clip) {
      const frame = Math.round(((time - first) / length) * (example.video.frames - 1));
      context.drawImage(clip, 0, frame * clip.width, clip.width, clip.width, (width - side) / 2, 0, side, side);
      context.translate(0, top);
    }
    if (example.channels) {
      drawTraces(context, width, own, motion, example.channels, first, first + length);
      drawPlayhead(context, x(time), own);
    } else drawSkeleton(context, own, motion, lastUpTo(motion.times, time));
    context.fillStyle = "#ddd";
    context.fillRect(0, own, x(time), 4);
    context.fillStyle = colour;
    context.fillRect(x(example.start), own, Math.max(0, x(Math.min(time, example.stop)) - x(example.start)), 4);
  };
}

for (const card of document.querySelectorAll(".card")) {
  for (const example of data.groups.examples[card.dataset.group]) {
    const [canvas, title] = [element("canvas"), `${data.recordings[example.recording].name} at ${clock(example.start, 1)}`];
    const onclick = () => play(example.recording, example.start).then(() => byId("player").scrollIntoView({ block: "end" }));
    card.querySelector(".examples").append(element("button", { title, onclick }, canvas));
    examples.set(canvas, [canvas, example, data.groups.colours[card.dataset.group]]);
    watcher.observe(canvas);
  }
}

// They take their room at once, so that the page does not jump as they come into view.
for (const [canvas, { width, top, own }] of [...examples.values()].map(([canvas, example]) => [canvas, sizes(canvas, example)])) {
  [canvas.width, canvas.height] = [width, top + own + 4];
}

setInterval(() => {
  if (byId("moving")?.checked) for (const canvas of visible) painters.get(canvas)?.(performance.now() / 1000);
}, 1000 / 30);
