// One frame of a skeleton, or a span of traces, on a canvas.

const INKS = ["#1f4e79", "#c55a11", "#548235", "#7030a0", "#996633"];

// A cleared context whose units are CSS pixels.
function pen(canvas, width, height) {
  const [across, down] = [width, height].map(size => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { fillStyle: "#f7f7f7", lineCap: "round", lineJoin: "round", font: "11px system-ui" });
  context.fillRect(0, 0, width, height);
  return context;
}

function drawSkeleton(context, side, motion, frame) {
  const { bones, owners } = data.view;
  const point = i => [side * motion.value(frame, 2 * i), side * motion.value(frame, 2 * i + 1)];
  const [[left, top], spacing] = [point(owners.length), motion.value(frame, 2 * owners.length + 2)];
  const grid = offset => {
    const places = [];
    for (let at = (side / 2 + offset * spacing) % (spacing * side); at < side && spacing > 0.03; at += spacing * side) places.push(at);
    return places;
  };
  context.fillStyle = "#ccc";
  for (const x of grid(left)) for (const y of grid(top)) context.fillRect(x - 1, y - 1, 2, 2);
  context.lineWidth = Math.max(1.5, side / 100);
  for (const [from, to] of bones) {  // a canvas passes over the NaN of a missing point
    context.strokeStyle = INKS[owners[from] % INKS.length];
    context.beginPath();
    context.moveTo(...point(from));
    context.lineTo(...point(to));
    context.stroke();
  }
  owners.forEach((owner, i) => {
    context.fillStyle = `hsl(${(300 * (i - owners.indexOf(owner))) / (owners.lastIndexOf(owner) - owners.indexOf(owner) + 1)} 75% 45%)`;
    context.beginPath();
    context.arc(...point(i), context.lineWidth * 1.25, 0, 2 * Math.PI);
    context.fill();
  });
}

function drawTraces(context, width, height, motion, names, start, stop) {
  const [first, last] = [Math.max(0, lastUpTo(motion.times, start)), lastUpTo(motion.times, stop)];
  const lane = height / names.length;
  names.forEach((name, column) => {
    context.strokeStyle = context.fillStyle = INKS[column % INKS.length];
    context.beginPath();
    for (let frame = first, drawing = false; frame <= last; frame++) {
      const y = lane * (column + 0.95 - 0.9 * motion.value(frame, column));
      context[drawing ? "lineTo" : "moveTo"]((width * (motion.times[frame] - start)) / (stop - start), y);
      drawing = !Number.isNaN(y);
    }
    context.stroke();
    context.fillText(name, 3, lane * column + 10);
  });
}

function drawPlayhead(context, x, height) {
  context.fillStyle = "#222";
  context.fillRect(x - 0.5, 0, 1, height);
}
