//! Choosing the CPU or a GPU. CUDA is loaded at run time, so that one executable serves machines with and without it.

use syrinx_experiments::torch::Placement;
use tch::{Cuda, Device};

/// The device, and its name for the results: `cpu`, or `cuda:` and the GPU's entry in `CUDA_VISIBLE_DEVICES`.
pub fn open(placement: Placement) -> Result<(Device, String), String> {
    let index = match placement {
        Placement::Cpu => None,
        Placement::Cuda => Some(count_gpus().map(|_| 0)?),
        Placement::Auto { turn } => count_gpus().ok().map(|count| turn % count),
    };
    let Some(index) = index else { return Ok((Device::Cpu, "cpu".to_owned())) };
    let granted = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    let entry = granted.and_then(|list| Some(list.split(',').nth(index)?.trim().to_owned()));
    Ok((Device::Cuda(index), format!("cuda:{}", entry.unwrap_or_else(|| index.to_string()))))
}

/// At least one. It must come before any other question about CUDA, or libtorch remembers that there is none.
fn count_gpus() -> Result<usize, String> {
    // The driver first: finding it absent is instant, and the other takes half a second and 300 MB.
    load("libcuda.so.1").map_err(|error| format!("CUDA needs NVIDIA's driver, which is not here ({error})"))?;
    load("libtorch_cuda.so")
        .map_err(|error| format!("libtorch has no CUDA ({error}); `syrinx libtorch --cuda` fetches one that has"))?;
    match Cuda::device_count() {
        0 => {
            Err("CUDA finds no GPU that it can use; check CUDA_VISIBLE_DEVICES, and that the driver has CUDA 13".into())
        }
        count => Ok(count as usize),
    }
}

/// For the rest of the process's life.
#[allow(unsafe_code, reason = "loading runs a library's initialisers; these two are made for it, and never unloaded")]
fn load(name: &str) -> Result<(), String> {
    let loaded = unsafe { libloading::Library::new(name) };
    loaded.map(std::mem::forget).map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())
}
