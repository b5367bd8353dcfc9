// What both figures draw with. It is pasted before their own scripts, which use its names.
// deno-lint-ignore-file no-unused-vars

const RED = "var(--red)";
const GREEN = "var(--green)";
const BLUE = "var(--blue)";
const INK = "currentColor";
const GREY = "#888";
const WIDTH = 320; // of a panel, in about as many pixels as a phone has room for

/** The straight-line map that takes `from` to `start`, and `to` to `end`, and stops at both. */
function scale(from, to, start, end) {
  return (value) => {
    const share = Math.min(Math.max((value - from) / (to - from), 0), 1);
    return start + share * (end - start);
  };
}

function text(x, y, words, anchor = "start", more = "") {
  const shown = String(words).replace(
    "_iid",
    '<tspan baseline-shift="sub" font-size="9">iid</tspan>',
  );
  return `<text x="${x}" y="${y}" text-anchor="${anchor}" ${more}>${shown}</text>`;
}

/** A line through points [x, y]. `dashes` are the lengths of its strokes and gaps. */
function line(points, colour, width = 1, dashes = "none") {
  const places = points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
  const style = `stroke:${colour};stroke-width:${width};stroke-dasharray:${dashes}`;
  return `<polyline points="${places}" style="${style}"/>`;
}

function box(x, y, width, height, colour, opacity = 1) {
  const style = `fill:${colour};opacity:${opacity}`;
  return `<rect x="${x}" y="${y}" width="${width}" height="${height}" style="${style}"/>`;
}

/** A picture with a title, which is also what a screen reader says of it. */
function panel(title, height, parts) {
  const heading = text(0, 12, title, "start", 'font-weight="bold"');
  const frame = `viewBox="0 0 ${WIDTH} ${height}" role="img" aria-label="${title}"`;
  return `<svg ${frame}>${heading}${parts.flat(Infinity).join("")}</svg>`;
}

/** Set an element's text, unless it has it already: a screen reader repeats every change. */
function say(element, words) {
  if (element.textContent !== words) element.textContent = words;
}

/** Show what a slider stands for, in its label and to a screen reader. */
function showValue(slider, words) {
  say(slider.parentElement.querySelector("b"), words);
  slider.setAttribute("aria-valuetext", words);
}
