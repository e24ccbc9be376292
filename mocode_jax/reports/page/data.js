// The page's data, and the inverse of packing.py.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Undoes the differences. Bytes wrap around, as they did when they were taken.
async function unpack(text, Type = Float64Array) {
  const packed = new Response(Uint8Array.from(atob(text), letter => letter.charCodeAt(0))).body;
  const values = new Type(await new Response(packed.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
  return values;
}

const unpackSeconds = async text => (await unpack(text)).map(milliseconds => milliseconds / 1000);

async function unpackMotion(motion) {
  const [times, values] = await Promise.all([unpackSeconds(motion.times), unpack(motion.values, Uint8Array)]);
  const value = (frame, column) => ((values[column * times.length + frame] || NaN) - 1) / 254;
  return { times, value, width: values.length / times.length };
}

async function unpackLayer(layer) {
  const [starts, stops, values] = await Promise.all([unpackSeconds(layer.starts), unpackSeconds(layer.stops), unpack(layer.values)]);
  const at = time => {
    const bout = lastUpTo(starts, time);
    return bout >= 0 && time < stops[bout] ? values[bout] : null;
  };
  return { starts, stops, values, at };
}

// The index of the last of the sorted values that is not above the limit; -1 if there is none.
function lastUpTo(sorted, limit) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function clock(seconds, decimals = 0) {
  const rounded = Math.abs(+seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return (seconds < 0 && rounded ? "-" : "") + (hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes) + `:${rest}`;
}

// Plotly reads tags in the text that it is given.
const plotlyText = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
