// Asks the server how the sweep stands, for as long as the page is open.

import { $, ask, counted, list, make, number, prose, table, write } from "./dom.js";
import { showFailures } from "./failures.js";
import { showFigures } from "./figures.js";
import { fill, showMap, STATES } from "./map.js";

// A coordinator rewrites its status every second, but NFS may serve an old copy for a minute.
const SILENCE = 15;

let name = "Syrinx", heard, request;

function duration(seconds) {
  const [minutes, hours] = [Math.round(seconds / 60), Math.round(seconds / 3600)];
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (minutes < 90) return `${minutes} min`;
  return hours < 48 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

function clock(time) {
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString([], { ...(isToday ? {} : { month: "short", day: "numeric" }), hour: "numeric", minute: "2-digit" });
}

function rate(perSecond) {
  const [count, unit] = perSecond >= 1 ? [perSecond, "second"] : perSecond >= 1 / 60 ? [perSecond * 60, "minute"] : [perSecond * 3600, "hour"];
  return `${count.toLocaleString("en", { maximumSignificantDigits: 2 })} runs per ${unit}`;
}

function announce(phase, notice = "", calm = false) {
  write($("phase"), phase);
  $("notice").hidden = !notice;
  $("notice").className = calm ? "calm" : "";
  prose($("notice"), notice);
  document.title = `${phase} · ${name}`;
}

// The word for the sweep's state, and what needs saying about it.
function phaseOf({ status, silent_for, queued, problem }) {
  if (!status) return problem ? ["Unreadable", problem] : ["Reading the folder"];
  const { live, runs, done, failed } = status;
  if (live && !runs) return ["Starting", problem];
  if (live && silent_for >= SILENCE) {
    return ["Silent", `The coordinator still holds the folder, but has said nothing for ${duration(silent_for)}. It may be suspended, or the file system slow.`];
  }
  if (live) return [status.running || done === runs ? "Running" : "Waiting", problem];
  if (done === runs) return ["Finished", problem];
  if (queued) return ["Waiting for Slurm", `Runs are waiting because ${status.waiting_because.join("; ")}.`];
  if (done + failed === runs) return ["Finished with failures", problem];
  return ["Stopped", `The coordinator has gone, with ${counted(runs - done - failed, "run")} still to do. The same \`syrinx run\` resumes.`];
}

async function show(state) {
  const { status, folder, closing } = state;
  name = state.title ?? folder ?? name;
  write($("title"), name);
  const [phase, notice] = phaseOf(state);
  const ended = `This page's server has ended, so the page no longer updates. \`syrinx status ${folder} --serve\` starts another.`;
  announce(phase, closing ? `${notice ?? ""} ${ended}` : notice, closing && phase.startsWith("Finished"));
  if (!status?.runs) return;

  const isRunning = phase === "Running" && !closing;
  if (isRunning) document.title = `${Math.floor((100 * status.done) / status.runs)}% · ${name}`;
  write($("subject"), `${status.experiment} experiment${state.title ? ` · ${folder}` : ""}`);
  write($("count"), `${number(status.done)} of ${counted(status.runs, "run")}`);
  const left = status.seconds_left;
  const ending = left >= 600 ? `, until ${clock(new Date(Date.now() + 1000 * left))}` : "";
  const outlook = left === null ? "time left is known once a run ends" : `about ${duration(left)} left${status.spared ? " in this round" : ""}${ending}`;
  write($("left"), isRunning ? outlook : phase === "Waiting" ? status.waiting_because[0] ?? "" : "");
  const pace = [status.runs_per_second && rate(status.runs_per_second), status.seconds_elapsed && `${duration(status.seconds_elapsed)} so far`];
  write($("pace"), status.live ? pace.filter(Boolean).join(" · ") : "");
  fill($("progress"), status);
  const states = Object.keys(STATES).filter((key) => key !== "spared" || status.spared);
  list($("legend"), states, (key) => key, (key) => make("li", "", make("i", key), make("span")), (item, key) =>
    write(item.lastChild, `${number(status[key])} ${STATES[key]}`));

  showFailures(state);
  showWorkers(state);
  await showMap(state.map);
}

function showWorkers({ status, workers, slots }) {
  $("workers").hidden = !status.live;
  const some = status.workers.length < workers ? `; ${status.workers.length} are listed` : "";
  const lost = status.expired_leases ? `; ${number(status.expired_leases)} given up for silence` : "";
  write($("workers-count"), `${number(workers)} with ${counted(slots, "slot")}${some}${lost}`);
  prose($("waiting"), status.waiting_because.length ? `Runs are waiting because ${status.waiting_because.join("; ")}.` : "");
  table($("worker-table"), ["worker", "state", "slots", "running", "finished"],
    status.workers.map((it) => [it.name, it.state, it.slots, number(it.running), number(it.finished)]));
  table($("running-table"), ["running longest", "in batch", "for", "on"],
    status.running_now.map((it) => [it.point, number(it.runs), duration(it.seconds), it.worker]));
}

function showLost(error) {
  const since = heard ? ` What you see is from ${clock(heard)}.` : "";
  write($("left"), "");
  announce("Disconnected", error.status === 403
    ? `Another server has this port now, and this address is not valid for it.${since}`
    : `This page's server does not answer: it has ended, or the tunnel to it has closed. The sweep may still be running.${since} Trying again.`);
}

document.onvisibilitychange = () => document.hidden || request?.abort("shown");

for (let wait = 0; ; ) {
  request = new AbortController();
  try {
    const state = await ask(`state?wait=${wait}`, AbortSignal.any([request.signal, AbortSignal.timeout(1000 * (wait + 10))]));
    heard = new Date();
    await show(state);
    if (state.closing) {
      document.onvisibilitychange = null;
      await showFigures(true);
      break;
    }
    // Nobody sees a hidden page's figures, so none are drawn for it.
    if (!document.hidden) showFigures();
    wait = document.hidden ? 10 : 1;
  } catch (error) {
    wait = 0;
    if (request.signal.aborted) continue;
    if (error.status !== 404) showLost(error);
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
