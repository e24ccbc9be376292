// The examples on the cards. Only those on the screen are drawn.

const PAUSE = 0.4;  // seconds between two showings
const visible = new Set();
const painters = new Map();
const watcher = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) visible[isIntersecting ? "add" : "delete"](target);
});

// A bar along the bottom has the group's colour while the bout lasts.
async function examplePainter(example, colour) {
  const motion = await unpackMotion(example);
  const clip = example.video && element("img", { src: example.video.image });
  await clip?.decode();
  const [first, length] = [motion.times[0], Math.max(motion.times.at(-1) - motion.times[0], 0.01)];
  return (canvas, seconds) => {
    const width = canvas.clientWidth;
    const [own, side] = [example.channels ? 84 : width, example.channels ? Math.min(width, 120) : width];
    const [top, time] = [clip ? side : 0, first + Math.min(seconds % (length + PAUSE), length)];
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
    examplePainter(example, data.groups.colours[card.dataset.group]).then(painter => {
      painter(canvas, 0);
      painters.set(canvas, painter);
      watcher.observe(canvas);
    });
  }
}

requestAnimationFrame(function animate(now) {
  if (byId("moving")?.checked) for (const canvas of visible) painters.get(canvas)(canvas, now / 1000);
  requestAnimationFrame(animate);
});
