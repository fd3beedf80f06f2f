//! How large a cluster's workers are, on any scheduler.

use syrinx_coordinator::slurm::Request;
use syrinx_sweep::Settings;
use syrinx_worker::Capacity;

use crate::cli::Device;

/// Small jobs start soonest, since they fit between others.
const USUAL_CORES: u32 = 4;
pub const USUAL_WORKERS: u32 = 16;
const MOST_CORES: u32 = 4096;

/// What a worker gets unless the user says.
pub fn usual_gpus(settings: &Settings, device: Device) -> u32 {
    settings.gpus.map_or((device == Device::Cuda).into(), |each| each.ceil() as u32)
}

pub fn gpus(request: &Request) -> u32 {
    request.gpus.as_ref().map_or(0, |it| it.count)
}

/// A worker's cores, and the runs that it holds at a time.
pub fn size(request: &Request, device: Device, settings: &Settings) -> Result<(u32, usize), String> {
    let granted = || (0..gpus(request)).map(|it| it.to_string()).collect();
    let slots = |cores| match Capacity::new(cores, device.into(), settings, granted) {
        Ok(capacity) if cores <= MOST_CORES => Ok(capacity.slots.len()),
        Ok(_) => Err(format!("a worker can use at most {MOST_CORES} cores")),
        Err(_) if gpus(request) == 0 && device == Device::Cuda => Err("it has no GPU".to_owned()),
        // The worker's own remedies name flags that are not the ones here.
        Err(reason) => Err(reason.split(": lower").next().unwrap_or_default().to_owned()),
    };
    let usual_slots = match (gpus(request), settings.gpus) {
        (gpus, _) if gpus == 0 || device != Device::Cuda => (USUAL_CORES / settings.cores).max(1),
        (gpus, None) => gpus,
        (_, Some(_)) => slots(MOST_CORES)? as u32,
    };
    let cores = request.cores.map_or(usual_slots.saturating_mul(settings.cores), u32::from);
    Ok((cores, slots(cores.min(MOST_CORES + 1))?))
}
