//! `syrinx run`: a coordinator, and a worker beside it on a private socket.

pub mod kubernetes;
pub(super) mod preflight;
mod sizing;
pub mod slurm;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use syrinx_analysis::Format;
use syrinx_coordinator::scheduler::every_run;
use syrinx_coordinator::slurm::Launcher;
use syrinx_coordinator::store::{Remedies, Store};
use syrinx_coordinator::{Coordinator, Ending, Listen, Listener, RunSet};
use syrinx_experiments::ENGINES;
use syrinx_experiments::command::Workspace;
use syrinx_sweep::format::Table;
use syrinx_sweep::program::Program;
use syrinx_sweep::{MetricKind, Plan, Problem, ValueType, counted};
use syrinx_worker::{Capacity, Link, Order};
use tokio::sync::{Notify, mpsc};

use crate::dashboard::{self, Dashboard};
use crate::load::Loaded;
use crate::print::{self, note, shell};
use crate::progress::Progress;
use crate::rounds::Rounds;
use crate::{Exit, cli, exhibits, signals};

pub fn run(arguments: cli::Run) -> Result<Exit> {
    let prepared = preflight::prepare(&arguments)?;
    coordinate(arguments, prepared, None)
}

struct Opened {
    store: Store,
    done: RunSet,
    wanted: RunSet,
    rounds: Option<Arc<Rounds>>,
}

/// Takes the results folder, and records the sweep in it.
fn open(arguments: &cli::Run, loaded: &Loaded) -> Result<Opened> {
    let remedies = Remedies { archive: arguments.archive, keep_code: arguments.sweep.keep_old_results };
    let (mut store, done) = Store::open(loaded.folder.clone(), loaded.plan.clone(), remedies)?;
    let rounds = Rounds::begin(loaded, &mut store)?;
    let wanted = rounds.as_ref().map_or_else(|| every_run(&loaded.plan), |rounds| rounds.wanted(&RunSet::new()));
    Ok(Opened { store, done, wanted, rounds })
}

fn coordinate(
    arguments: cli::Run,
    (loaded, fit): (Loaded, Result<Capacity, String>),
    launcher: Option<Launcher>,
) -> Result<Exit> {
    let started = Instant::now();
    let Loaded { plan, experiment, folder, .. } = &loaded;
    let cores = cli::cores(arguments.slots);
    let must_fit = arguments.listen.is_none() || (cores > 0 && arguments.device == cli::Device::Cuda);
    if let (Err(reason), true) = (&fit, must_fit) {
        let reason = if cores == 0 { "`--slots 0` trains nothing here" } else { reason };
        let help = "or let other machines work, with `--listen ADDR --join-file FILE`";
        return Err(Problem::new(format!("this machine cannot run the sweep: {reason}"), help).into());
    }
    if let (Err(reason), 1..) = (&fit, cores) {
        tracing::warn!("this machine only coordinates: {reason}");
    }

    let page_socket = arguments.dashboard.then(|| dashboard::bind(arguments.port)).transpose()?;
    let runtime = signals::runtime()?;
    let (interrupt, (orders, worker_orders)) = (Arc::new(Notify::new()), mpsc::unbounded_channel());
    // The coordinator stops its own worker as it does any other, so only checkpoints are passed on.
    let (notify, weak_orders) = (interrupt.clone(), orders.downgrade());
    signals::watch(&runtime, move |order| match order {
        Order::Leave => notify.notify_one(),
        Order::Checkpoint => weak_orders.upgrade().into_iter().for_each(|orders| _ = orders.send(order)),
    })?;

    let Opened { store, done, wanted, rounds } = open(&arguments, &loaded)?;
    let kept = done.len();
    let listen = arguments.listen.map(|address| Listen {
        address,
        advertise: arguments.advertise,
        join_file: arguments.join_file,
        credentials: arguments.kubernetes.pod_credentials.clone(),
    });
    let listener = listen.map(|listen| Listener::open(listen, folder)).transpose()?;
    let new = wanted.difference_len(&done);
    tracing::info!(
        "{}: {}{} in {}; {kept} kept, {new} to run",
        plan.declaration.name,
        if loaded.design.is_some() { "in rounds, at most " } else { "" },
        counted(plan.runs(), "run"),
        counted(plan.conditions.len(), "condition")
    );

    let page = page_socket.map(|socket| Dashboard::start(socket, folder.clone(), Some(plan.clone()))).transpose()?;
    let ending = runtime.block_on(async {
        let mut coordinator = Coordinator::start(plan.clone(), store, done, wanted, arguments.lease, listener)?;
        if let Some(rounds) = rounds {
            coordinator.in_rounds(move |failed| rounds.next(failed));
        }
        let mut jobs = slurm::Jobs::start(launcher, &coordinator, arguments.slurm.as_job)?;
        let link = Link::Private(Arc::new(coordinator.connector()));
        let device = arguments.device.into();
        let options = syrinx_worker::Options { link, engines: ENGINES, cores, device, patience: Duration::MAX };
        let mut worker = tokio::task::JoinSet::new();
        if fit.is_ok() && new > 0 {
            worker.spawn(syrinx_worker::work(options, worker_orders));
        }
        let edited = edit_of(plan.program.clone());
        let (plan, experiment) = (plan.clone(), *experiment);
        let describing = coordinator.beside(move |store| store.describe(|| exhibits::gather(experiment, &plan)));
        let (mut progress, mut trouble) = (Progress::start(), None);
        let stop = async {
            tokio::select! {
                () = interrupt.notified() => jobs.leave_if_requeued().await,
                () = super::stop::requested(folder) => {}
                error = jobs.failure() => trouble = Some(error),
                error = edited => trouble = Some(error),
                Some(Ok(Err(error))) = worker.join_next() => trouble = Some(error),
            }
        };
        let observe = |status: &_| {
            progress.show(status);
            page.iter().for_each(|page| page.show(status));
        };
        let ending = coordinator.run(describing, stop, observe).await;
        drop(orders);
        jobs.end().await;
        worker.join_all().await;
        trouble.map_or(ending, Err)
    })?;
    // From here on Ctrl-C has nothing to wait for.
    runtime.spawn(async move {
        interrupt.notified().await;
        std::process::exit(Exit::Interrupted as i32)
    });

    let exit = tell_outcome(&loaded, &ending, kept, started.elapsed());
    drop(page);
    // From a pod, results are shown once they have been copied out.
    if !ending.interrupted && ending.status.done > 0 && arguments.kubernetes.pod_credentials.is_none() {
        show_results(loaded, arguments.format, !arguments.no_report);
    }
    Ok(exit)
}

/// Ends when a file of the user's program changes. Each worker checks for itself, but would then only sit idle.
async fn edit_of(program: Option<Program>) -> anyhow::Error {
    let Some(program) = program else { return std::future::pending().await };
    let workspace = Arc::new(Workspace::in_place(&program));
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let workspace = workspace.clone();
        if let Ok(Err(reason)) = tokio::task::spawn_blocking(move || workspace.check()).await {
            return anyhow::anyhow!(reason);
        }
    }
}

fn tell_outcome(Loaded { plan, folder, .. }: &Loaded, ending: &Ending, kept: u64, elapsed: Duration) -> Exit {
    let (status, out) = (&ending.status, shell(folder.root()));
    let counts = format!("{} of {} have results", status.done, status.runs);
    note(match status.done - kept {
        0 if status.done == status.runs => format!("Nothing to run: {counts}."),
        ran => format!("Finished {} in {}: {counts}.", counted(ran, "run"), print::seconds(elapsed.as_secs_f64())),
    });
    if ending.interrupted {
        note("Interrupted. The same command resumes.");
        return Exit::Interrupted;
    }
    if status.spared > 0 && status.done == status.runs {
        note(format_args!("Another {} that `seeds` allows were not needed.", syrinx_sweep::thousands(status.spared)));
    }
    if status.failed > 0 {
        note(format_args!("\n{} failed:\n{}", counted(status.failed, "run"), super::status::failures(status)));
        note(format_args!("`syrinx logs {out} --failed` shows their output. The same command retries just these."));
    }
    if status.waiting > 0 {
        let reason = ending
            .unfit
            .clone()
            .unwrap_or_else(|| "runs from all over the grid kept failing, with no success between them".to_owned());
        note(format_args!("\nStopped with {} still to do: {reason}.", counted(status.waiting, "run")));
        ending.not_run.iter().take(5).for_each(|run| note(format_args!("  {}", print::harmless(&plan.label(*run)))));
        if let Some(failure) = &status.last_error {
            note(format_args!(
                "The last error: {}\n`syrinx logs {out} --failed` shows more.",
                print::harmless(failure)
            ));
        }
    }
    if status.done == status.runs { Exit::Success } else { Exit::Failure }
}

/// The results are safe by now, so nothing here fails the sweep.
fn show_results(Loaded { plan, folder, .. }: Loaded, format: Format, report: bool) {
    let (root, decisions) = (folder.root(), syrinx_analysis::decisions(folder.root()).ok().flatten());
    let next = what_next(&plan, &shell(root), decisions.as_ref().is_none_or(|it| it.is_held_by_maximum()));
    // With a million conditions, the plan and the analysis each take much memory.
    drop(plan);
    match syrinx_analysis::overview(root, format) {
        Ok(table) => drop(print::line(table.trim_end())),
        Err(error) => tracing::warn!("no closing table: {error}"),
    }
    let mut places = format!("\nResults  {}/*.parquet", folder.table(Table::Runs).display());
    match report.then(|| syrinx_analysis::write_report(root)) {
        Some(Ok(written)) => {
            if format == Format::Table && !written.comparisons.is_empty() {
                let _ = print::line(format_args!("\n{}", written.comparisons.trim_end()));
            }
            places += &format!("\nReport   {}", written.page.display());
        }
        Some(Err(error)) => tracing::warn!("the report was not written: {error}"),
        None => {
            if let (Format::Table, Some(decisions)) = (format, decisions) {
                let _ = print::line(format_args!("\n{}", decisions.brief()));
            }
        }
    }
    note(format_args!("{places}\n{next}"));
}

fn what_next(plan: &Plan, out: &str, could_use_seeds: bool) -> String {
    let metrics = &plan.declaration.metrics;
    let metric = metrics.iter().find(|it| it.kind == MetricKind::Measured && it.value_type == ValueType::Float);
    let by: String = plan
        .varied()
        .into_iter()
        .map(|it| format!(" --by {}", shell(plan.declaration.parameters[it].name.as_ref())))
        .collect();
    let analysis = std::env::args()
        .next()
        .filter(|it| it.contains('/'))
        .map(|it| std::path::Path::new(&it).with_file_name("syrinx-analysis"));
    let analysis = shell(&analysis.unwrap_or_else(|| "syrinx-analysis".into()));
    let (metric, seeds) = (metric.map_or("NAME", |it| &it.name), 2 * plan.seeds.count());
    let more = format!("\n         the same command with `--seeds {seeds}` runs only the new seeds");
    format!("Next     {analysis} summary {out} --metric {metric}{by}{}", if could_use_seeds { &more } else { "" })
}
