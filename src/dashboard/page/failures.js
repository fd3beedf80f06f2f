// Failed runs, gathered by their error. A log is fetched when it is opened.

import { $, ask, counted, list, make, number, prose, write } from "./dom.js";

let listed = [];

// Errors that differ only in a measured number are one kind. Short whole numbers, such as exit codes, do count.
const kind = (failure) => failure.error.replace(/\d+\.\d+(e-?\d+)?|\b[0-9a-f]{8,}\b|\d{4,}/g, "#");

export function showFailures({ status, failures = listed, folder }) {
  // A log that someone is reading stays, even when other runs have taken its place in the sample.
  const isRead = (old) => status.failed && $(old.id)?.open && !failures.some((failure) => failure.id === old.id);
  listed = [...failures, ...listed.filter(isRead)];
  $("failures").hidden = !status.failed && !(status.live && status.last_error);
  write($("failures-count"), status.failed ? counted(status.failed, "run") : "no run has used up its retries");
  const kinds = new Map();
  listed.forEach((failure) => kinds.get(kind(failure))?.push(failure) ?? kinds.set(kind(failure), [failure]));
  const create = () => make("div", "error", make("h3", "", make("span"), make("small")), make("div", "runs"));
  list($("errors"), [...kinds], ([key]) => key, create, (element, [, alike]) => {
    const [heading, runs] = element.children;
    write(heading.firstChild, alike[0].error);
    write(heading.lastChild, `${counted(alike.length, "run")}${listed.length < status.failed ? " listed" : ""}`);
    list(runs, alike, (failure) => failure.id, entry);
  });
  write($("retried"), status.failed ? "" : `The last failed attempt: ${status.last_error}`);
  $("failures-more").hidden = !status.failed;
  const some = listed.length < status.failed ? `${number(listed.length)} are listed, from all over the grid. ` : "";
  prose($("failures-more"), `${some}\`syrinx logs ${folder} --failed\` prints every failed attempt.`);
}

function entry(failure) {
  const [about, log] = [make("p", "quiet"), Object.assign(make("pre", "", "…"), { tabIndex: 0 })];
  const details = Object.assign(make("details", "", make("summary", "", failure.point), about, log), { id: failure.id });
  details.ontoggle = async () => {
    if (!details.open) return;
    try {
      const attempt = await ask(`log?run=${failure.id}`);
      write(about, `Attempt ${attempt.attempt} on ${attempt.run_worker}, run ${attempt.run_id}: ${attempt.error}`);
      write(log, attempt.log.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/[^\n]*\r(?!\n)/g, "") || "It printed nothing.");
      log.scrollTop = log.scrollHeight;
    } catch {
      if (!about.textContent) write(log, "The log could not be fetched. Open it again to retry.");
    }
  };
  return details;
}

export function reveal(cell) {
  const details = $(listed.find((failure) => failure.cell === cell)?.id);
  if (!details) return;
  details.open = true;
  details.firstChild.focus({ preventScroll: true });
  details.scrollIntoView({ block: "center" });
}
