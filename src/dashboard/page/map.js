// The grid, with each cell a bar of its runs' states.

import { $, ask, counted, make, number, write } from "./dom.js";
import { reveal } from "./failures.js";

export const STATES = { done: "done", running: "running", failed: "failed", waiting: "waiting", spared: "not needed" };

let layout, cells, pointed;

export function fill(bar, counts) {
  Object.keys(STATES).forEach((state, at) => {
    const part = bar.children[at] ?? bar.appendChild(make("i", state));
    part.hidden = !counts[state];
    part.style.flexGrow = counts[state];
  });
}

export async function showMap(map) {
  if (!map) return;
  if (map.stamp !== layout?.stamp) build(await ask("layout"));
  if (map.stamp !== layout.stamp) return;
  $("map").hidden = false;
  cells.forEach((cell, at) => {
    const [done, running, failed, spared] = [map.done[at], map.running[at], map.failed[at], map.spared[at]];
    const counts = { done, running, failed, waiting: layout.sizes[at] - done - running - failed - spared, spared };
    if (Object.keys(counts).every((state) => counts[state] === cell.counts?.[state])) return;
    cell.counts = counts;
    fill(cell, counts);
    const wanted = layout.sizes[at] - spared;
    const tally = wanted < 1000 ? `${done}/${wanted}` : `${Math.floor((100 * done) / wanted)}%`;
    write((cell.tally ??= cell.appendChild(make("b"))), tally);
    const present = Object.keys(STATES).filter((state) => counts[state]);
    const states = present.map((state) => `${number(counts[state])} ${STATES[state]}`).join(", ");
    cell.ariaLabel = layout.labels[at] ? `${states}: ${layout.labels[at]}` : states;
  });
  readOut();
}

function readOut() {
  const failed = cells.some((cell) => cell.counts?.failed) ? " Click one with failures for a log." : "";
  write($("readout"), pointed?.ariaLabel ?? `Point at a cell for its conditions and counts.${failed}`);
}

function build(given) {
  layout = given;
  pointed = undefined;
  cells = layout.labels.map((_, at) => {
    const cell = Object.assign(make("div", "cell bar"), { role: "img" });
    cell.onpointerenter = () => readOut((pointed = cell));
    cell.onclick = () => reveal(at);
    return cell;
  });
  $("blocks").onpointerleave = (event) => event.pointerType === "mouse" && readOut((pointed = undefined));
  const each = layout.sizes[0] / layout.seeds;
  const scale = each > 1 ? `; a cell is ${number(each)} conditions, in the order in which they run` : "";
  write($("map-scale"), `${counted(layout.conditions, "condition")} × ${counted(layout.seeds, "seed")}${scale}`);
  $("blocks").className = cells.length > 300 ? "dense" : cells.length > 80 ? "medium" : "";
  $("blocks").replaceChildren(...layout.blocks.map(block));
}

function block({ title, rows, columns, cells: placed }) {
  const heading = title ? [make("h3", "", title)] : [];
  if (!columns) return make("div", "block", ...heading, make("div", "tiles", ...placed.map(([at]) => cells[at])));
  const grid = make("div", "grid");
  const put = (element, row, column) => {
    element.style.gridArea = `${row} / ${column}`;
    return grid.appendChild(element);
  };
  const label = (kind, text) => Object.assign(make("span", kind, text), { title: text });
  const room = { dense: 2, medium: 5 }[$("blocks").className] ?? 12;
  grid.classList.toggle("upright", room < 12 && columns.values.some((value) => value.length > room));
  grid.style.gridTemplateColumns = `auto repeat(${columns.values.length}, minmax(min(var(--width), 44px), var(--width)))`;
  put(label("name", columns.name), 1, 2).style.cssText += `grid-column-end: -1; text-align: center`;
  columns.values.forEach((value, at) => put(label("column", value), 2, at + 2));
  if (rows) put(label("row name", rows.name), 2, 1).style.alignSelf = "end";
  rows?.values.forEach((value, at) => put(label("row", value), at + 3, 1));
  placed.forEach(([at, row, column]) => put(cells[at], row + 3, column + 2));
  return make("div", "block", ...heading, grid);
}
