// The report's figures. The server lays them out for the room that they have here.

import { $, ask, counted, list, make, prose, table, write } from "./dom.js";

let version, width, busy;

const room = () => Math.floor(($("figures").firstChild ?? $("figures")).clientWidth / 10) * 10;

// `last` says that the server is about to end.
export async function showFigures(last = false) {
  if (busy && !last) return;
  busy = true;
  try {
    const wanted = room();
    const drawn = await ask(`figures?width=${wanted}&have=${wanted === width ? version : ""}${last ? "&last=1" : ""}`);
    if (!drawn || drawn.version < version) return;
    [version, width] = [drawn.version, wanted];
    show(drawn);
  } catch {
    return; // The main loop says when the server has gone.
  } finally {
    busy = false;
  }
  // The first figures decide how many columns there are.
  if (room() !== width && !last) await showFigures();
}

function show({ runs, parts, problem }) {
  write($("results-count"), runs ? `from ${counted(runs, "run")}` : "");
  $("results-none").hidden = parts.length > 0;
  const none = runs ? "The runs have reported no numbers." : "Figures appear when the first run has finished.";
  prose($("results-none"), problem ?? none);
  const create = () =>
    make("figure", "", make("h3"), make("div"), make("div", "scroll", make("table")), make("p", "quiet"), make("div"));
  list($("figures"), parts, (part) => part.name, create, (figure, part) => {
    const [title, picture, rows, caption, notes] = figure.children;
    write(title, part.title);
    picture.className = part.svg ? "" : "empty quiet";
    if (!part.svg) write(picture, part.caption);
    // The server has escaped every label in it, and the page's policy would run no script that slipped in.
    else if (part.svg !== picture.svg) {
      picture.replaceChildren(new DOMParser().parseFromString(part.svg, "image/svg+xml").documentElement);
    }
    picture.svg = part.svg;
    table(rows.firstChild, part.header, part.rows);
    prose(caption, part.svg ? part.caption : "");
    list(notes, part.notes, (_, at) => at, () => make("p", "quiet note"), prose);
  });
}
