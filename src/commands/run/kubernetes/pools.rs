//! From the flags and what a run needs, to the workers' pods.

use syrinx_coordinator::kubernetes::Pool;
use syrinx_coordinator::slurm::{Gpus, Request};
use syrinx_experiments::torch;
use syrinx_sweep::{Plan, Problem};

use crate::cli::{self, Device};
use crate::commands::run::sizing::{USUAL_WORKERS, size, usual_gpus};

pub fn plan(plan: &Plan, arguments: &cli::Run) -> Result<Vec<Pool>, Problem> {
    let request = arguments.slurm.request();
    if let Some(model) = request.gpus.as_ref().and_then(|it| it.model.as_ref()) {
        let help = "give only a number, and choose the nodes with a `nodeSelector` in `--pod-template`";
        return Err(Problem::new(format!("Kubernetes has no way to ask for GPUs of the type `{model}`"), help));
    }
    let needed = usual_gpus(&plan.settings, arguments.device);
    let (gpus, workers) = (request.gpus.as_ref().map(|it| it.count), request.workers.map(u32::from));
    let wanted = match arguments.kubernetes.gpu_workers.map(u32::from) {
        None => vec![(workers.unwrap_or(USUAL_WORKERS), gpus.unwrap_or(needed))],
        Some(_) if gpus == Some(0) => {
            return Err(Problem::new("`--gpu-workers` cannot have `--gpus 0`", "leave one of them out"));
        }
        Some(count) => workers.map(|it| (it, 0)).into_iter().chain([(count, gpus.unwrap_or(needed.max(1)))]).collect(),
    };
    wanted.into_iter().map(|(workers, gpus)| pool(plan, arguments, workers, gpus)).collect()
}

fn pool(plan: &Plan, arguments: &cli::Run, workers: u32, gpus: u32) -> Result<Pool, Problem> {
    let is_native = plan.program.is_none() && !plan.engines.contains(&torch::NAME);
    if gpus > 0 && is_native {
        let message = format!("GPUs were asked for, but the engine `{}` uses only the CPU", plan.engines[0]);
        return Err(Problem::new(message, "add `--set engine=torch`, or leave the GPUs out"));
    }
    let request = Request { gpus: Some(Gpus { model: None, count: gpus }), ..arguments.slurm.request() };
    let device = if gpus > 0 && arguments.device == Device::Auto { Device::Cuda } else { arguments.device };
    let (cores, slots) = size(&request, device, &plan.settings).map_err(|reason| {
        let message = format!("no run fits in a {} worker: {reason}", if gpus > 0 { "GPU" } else { "CPU" });
        Problem::new(message, "change `--cores` or `--gpus`, or the sweep's [resources]")
    })?;
    let usual_mib = u64::from(cores) * if is_native { 512 } else { 2048 } + u64::from(gpus) * 6144;
    let memory_mib = request.memory.as_deref().map_or(Ok(usual_mib), mebibytes)?;
    Ok(Pool { workers: workers.min(plan.runs().div_ceil(slots as u32)), cores, gpus, memory_mib })
}

/// As Slurm reads it, so that the flag means one thing. Kubernetes itself would take `500m` for half a byte.
fn mebibytes(text: &str) -> Result<u64, Problem> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let scale = match unit {
        "" | "m" | "mb" | "mi" | "mib" => 1.0,
        "g" | "gb" | "gi" | "gib" => 1024.0,
        "t" | "tb" | "ti" | "tib" => 1024.0 * 1024.0,
        _ => f64::NAN,
    };
    match number.trim().parse::<f64>().map(|it| (it * scale).ceil()) {
        Ok(size @ 64.0..1e9) => Ok(size as u64),
        _ => {
            Err(Problem::new(format!("a worker cannot have `--memory {text}`"), "give a size from 64M up, such as 8G"))
        }
    }
}
