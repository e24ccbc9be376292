// Plays one recording from any moment: its skeleton or traces, its video, and its ribbons.

const SPAN = 10, RIBBON = 22, LANE = 34;  // seconds across the timeline; pixels
const PREFIXES = { groups: "", labels: "labelled: ", predictions: "predicted: " };
const player = { recording: null, time: 0, playing: false, tick: null };

const valueName = (layer, value) => (layer === "groups" ? groupName(value) : data.labels.names[value]);
const valueColour = (layer, value) => (layer === "groups" ? data.groups : data.labels).colours[value];

function layersOf(recording) {
  const unpacked = Object.entries(recording.layers).map(async ([name, layer]) => [name, await unpackLayer(layer)]);
  return Promise.all(unpacked).then(Object.fromEntries);
}

async function play(number, time) {
  const recording = data.recordings[number];
  if (!recording.motion) return;
  if (player.recording !== recording) {
    const [motion, layers] = await Promise.all([unpackMotion(recording.motion), layersOf(recording)]);
    Object.assign(player, { recording, motion, layers });
    byId("video").hidden = !recording.video;
    if (recording.video) byId("video").src = recording.video.address;
  }
  byId("player").hidden = false;
  seek(time, true);
}

function seek(time, playing) {
  const [{ video, seconds }, screen] = [player.recording, byId("video")];
  Object.assign(player, { time: Math.min(Math.max(time, 0), seconds), playing });
  byId("pause").textContent = playing ? "Pause" : "Play";
  screen.pause();
  if (video) {
    Object.assign(screen, { currentTime: player.time * video.speed, playbackRate: byId("speed").value * video.speed });
    if (playing) screen.play().catch(() => {});  // a video that cannot be played is hidden
  }
  cancelAnimationFrame(player.tick);
  advance();
}

function advance(before, now) {
  const [{ video, seconds }, screen] = [player.recording, byId("video")];
  if (video && !screen.hidden && !screen.paused) player.time = screen.currentTime / video.speed;
  else if (before) player.time += (Math.min(now - before, 100) / 1000) * byId("speed").value;
  if (player.playing && player.time >= seconds) return seek(seconds, false);
  drawMoment();
  if (player.playing) player.tick = requestAnimationFrame(next => advance(now, next));
}

function drawMoment() {
  const { recording, motion, layers, time } = player;
  const [channels, start, timeline] = [data.view.channels ?? [], time - SPAN / 2, byId("timeline")];
  const kept = data.playable === 1 || time <= motion.times.at(-1);
  if (data.view.bones) {
    const context = pen(byId("skeleton"), 300, 300);
    if (kept) drawSkeleton(context, 300, motion, Math.max(0, lastUpTo(motion.times, time)));
  }
  const [width, top] = [timeline.clientWidth, LANE * channels.length];
  const height = top + RIBBON * Object.keys(layers).length;
  const context = pen(timeline, width, height);
  drawTraces(context, width, top, motion, channels, start, start + SPAN);
  const now = Object.entries(layers).map(([name, { starts, stops, values, at }], row) => {
    for (let bout = Math.max(0, lastUpTo(starts, start)); starts[bout] < start + SPAN; bout++) {
      const [left, right] = [starts, stops].map(ends => Math.max(0, (width * (ends[bout] - start)) / SPAN));
      context.fillStyle = valueColour(name, values[bout]);
      context.fillRect(left, top + RIBBON * row + 1, right - left, RIBBON - 2);
      context.fillStyle = "black";
      const text = valueName(name, values[bout]);
      if (context.measureText(text).width < right - left - 6) context.fillText(text, left + 3, top + RIBBON * row + 15);
    }
    return PREFIXES[name] + (at(time) === null ? "none" : valueName(name, at(time)));
  });
  drawPlayhead(context, width / 2, height);
  const note = kept ? [] : ["the report has no room for the motion here"];
  byId("moment").textContent = [recording.name, clock(time, 2), ...now, ...note].join(" · ");
}

byId("video").addEventListener("error", ({ target }) => (target.hidden = true));
byId("pause").addEventListener("click", () => seek(player.time, !player.playing));
byId("speed").addEventListener("change", () => seek(player.time, player.playing));
for (const [id, rows] of [["back", -1], ["forward", 1]]) {
  byId(id).addEventListener("click", () => seek(player.time + (rows * player.recording.seconds) / player.recording.rows, false));
}
byId("timeline").addEventListener("click", ({ offsetX, target }) => seek(player.time + SPAN * (offsetX / target.clientWidth - 0.5), player.playing));
