// The lists and figures around the picture.

import { $, setText, showAll } from "./dom.js";

const HISTORY = 60;
const MAX_DOTS = 6;
const SILENT_S = 2;

const whole = (number) => Math.round(number).toLocaleString("en");
const tenths = (number) => (number < 99.95 ? number.toFixed(1) : whole(number));

// A total's graph shows its growth, since the total itself only rises.
const FIGURES = [
  { id: "fps", label: "Frame rate", unit: "fps", format: tenths },
  { id: "latency_ms", label: "Server latency", unit: "ms", format: tenths },
  { id: "dropped", label: "Dropped", unit: "frames", format: whole, total: true },
  { id: "cg_iterations", label: "CG iterations", unit: "", format: whole, total: true },
];

/** Why a session's picture is old, if it is. `seen` keeps its count of frames, and since when that has stood. */
function outageOf(session, seen) {
  if (seen.frames !== String(session.frames)) Object.assign(seen, { frames: session.frames, since: performance.now() });
  const silentS = (performance.now() - seen.since) / 1000;
  if (!session.connected) return "Link down";
  return session.live && silentS > SILENT_S ? `No frames for ${whole(silentS)} s` : "";
}

export function showSessions(sessions, chosen) {
  setText("#session-count", sessions.length);
  showAll($("#sessions"), "#session-row", sessions, (row, session) => {
    $("a", row).href = `#${encodeURIComponent(session.id)}`;
    $("a", row).ariaCurrent = session.id === chosen ? "true" : null;
    setText(".tracker", session.tracker, row);
    setText(".id", session.id.slice(0, 8), row);
    const rates = `${tenths(session.fps)} fps · ${tenths(session.latency_ms)} ms`;
    const outage = outageOf(session, row.dataset);
    setText(".rates", outage || rates, row);
    $(".rates", row).classList.toggle("down", Boolean(outage));
    if (session.id === chosen) setText("#outage", outage);
    setText(".counts", `${whole(session.dropped)} dropped · ${whole(session.cg_iterations)} CG`, row);
    const dots = session.states.slice(0, MAX_DOTS).map((state) => {
      const dot = document.createElement("i");
      dot.dataset.state = state;
      return dot;
    });
    const more = session.states.length - dots.length;
    $(".dots", row).replaceChildren(...dots, more ? `+${more}` : "");
  });
}

let history = [];

export function showFigures(session) {
  history = [...history.filter(({ id }) => id === session.id).slice(-HISTORY), session];
  const mode = session.live ? "live" : "lossless";
  setText("#about", `${session.tracker} · ${mode} · ${session.device} · frame ${whole(session.frames)}`);
  showAll($("#figures"), "#figure", FIGURES, (tile, { id, label, unit, format, total }) => {
    setText("dt", label, tile);
    setText("b", format(session[id]), tile);
    setText("span", unit, tile);
    const values = history.slice(1).map((now, index) => Math.max(now[id] - (total ? history[index][id] : 0), 0));
    const top = 1.25 * Math.max(...values, 1);
    const points = values.map((value, index) => [(100 * index) / Math.max(values.length - 1, 1), 19 - (18 * value) / top]);
    $("polyline", tile).setAttribute("points", points.join(" "));
    $("polygon", tile).setAttribute("points", [[0, 20], ...points, [100, 20]].join(" "));
  });
}

export function showTargets(targets) {
  setText("#target-count", targets.length);
  $("#no-targets").hidden = targets.length > 0;
  showAll($("#targets"), "#target-row", targets, (row, { id, state, confidence, box }) => {
    const [x, y, width, height] = box.map(Math.round);
    row.dataset.state = state;
    setText(".id", id, row);
    setText(".state", state, row);
    setText(".confidence", `${Math.round(100 * confidence)}%`, row);
    setText(".place", `${width} × ${height} at ${x}, ${y}`, row);
    $(".bar i", row).style.width = `${100 * confidence}%`;
    $(".remove", row).title = $(".remove", row).ariaLabel = `Remove target ${id}`;
  });
}
