//! How many runs fit on a worker at once, and which GPUs each gets.

use syrinx_sweep::Settings;

/// The entries of `CUDA_VISIBLE_DEVICES`, or all the machine's GPUs if it is not set.
pub fn granted_gpus() -> Vec<String> {
    let listed = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_else(|_| {
        let query =
            std::process::Command::new("nvidia-smi").args(["--query-gpu=uuid", "--format=csv,noheader"]).output();
        let answer = query.ok().filter(|it| it.status.success());
        answer.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default()
    });
    // As CUDA reads it: the list ends at the first entry that names no device, such as -1 or NoDevFiles.
    let names_device = |it: &&str| it.parse::<u32>().is_ok() || it.starts_with("GPU-") || it.starts_with("MIG-");
    listed.split([',', '\n']).map(str::trim).take_while(names_device).map(str::to_owned).collect()
}

/// What a worker trains on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// What the sweep asks for; if it does not say, each engine chooses.
    #[default]
    Auto,
    Cpu,
    Cuda,
}

pub const NO_GPU: &str = "`--device cuda` was asked for, but no GPU is granted to this process: \
                          check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use `--device cpu`";

#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    /// For each slot, its GPUs; `None` if neither the sweep nor the device says.
    pub slots: Vec<Option<Vec<String>>>,
}

impl Capacity {
    /// The error says why not even one run fits.
    pub fn new(
        cores: u32,
        device: Device,
        settings: &Settings,
        granted: impl FnOnce() -> Vec<String>,
    ) -> Result<Self, String> {
        let by_cores = (cores / settings.cores) as usize;
        if by_cores == 0 {
            return Err(format!(
                "a run needs {} cores, and it has {cores}: lower `resources.cores` or raise `--slots`",
                settings.cores
            ));
        }
        let each = match (device, settings.gpus) {
            (Device::Auto, None) => return Ok(Self { slots: vec![None; by_cores] }),
            (Device::Cuda, None) => {
                let granted = Some(granted()).filter(|granted| !granted.is_empty()).ok_or(NO_GPU)?;
                let slots = granted.into_iter().cycle().take(by_cores).map(|gpu| Some(vec![gpu])).collect();
                return Ok(Self { slots });
            }
            (Device::Cuda, Some(0.0)) => {
                return Err("`--device cuda` was asked for, but the sweep's `resources.gpus` is 0".to_owned());
            }
            (_, None | Some(0.0)) => return Ok(Self { slots: vec![Some(Vec::new()); by_cores] }),
            (Device::Cpu, Some(each)) => {
                return Err(format!("a run needs {each} GPUs, and `--device cpu` allows none"));
            }
            (_, Some(each)) => each,
        };
        let granted = granted();
        // Round the devices, so that they fill evenly. The slack lets three thirds make a whole.
        let (sharers, devices) = ((1.0 / each + 1e-6).floor().max(1.0) as usize, each.ceil() as usize);
        let shares = (0..sharers).flat_map(|_| granted.chunks_exact(devices));
        let slots: Vec<_> = shares.take(by_cores).map(|devices| Some(devices.to_vec())).collect();
        if slots.is_empty() {
            return Err(format!(
                "a run needs {each} GPUs, and it has {}: lower `resources.gpus` or use a node with more",
                granted.len()
            ));
        }
        Ok(Self { slots })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_get_only_granted_gpus_and_no_more_than_fit() {
        use Device::*;
        for (case, device, cores, each_cores, gpus, granted, expected) in [
            ("no GPUs asked for", Auto, 5, 2, None, "2,5", Some("- -")),
            ("none wanted", Auto, 2, 1, Some(0.0), "2,5", Some(" ")),
            ("one each", Auto, 8, 1, Some(1.0), "2,5", Some("2 5")),
            ("halves", Auto, 8, 1, Some(0.5), "2,5", Some("2 5 2 5")),
            ("thirds, short of cores", Auto, 5, 1, Some(1.0 / 3.0), "2,5", Some("2 5 2 5 2")),
            ("0.4 fits twice", Auto, 8, 1, Some(0.4), "GPU-a", Some("GPU-a GPU-a")),
            ("pairs", Auto, 8, 1, Some(2.0), "0,1,2", Some("0,1")),
            ("no GPU granted", Auto, 8, 1, Some(0.5), "", None),
            ("too few cores", Auto, 1, 2, None, "", None),
            ("the CPU hides them", Cpu, 2, 1, None, "2,5", Some(" ")),
            ("the CPU cannot give one", Cpu, 2, 1, Some(0.5), "2,5", None),
            ("CUDA goes round them", Cuda, 3, 1, None, "2,5", Some("2 5 2")),
            ("CUDA keeps to the sweep's shares", Cuda, 8, 1, Some(1.0), "2,5", Some("2 5")),
            ("CUDA with none granted", Cuda, 2, 1, None, "", None),
            ("CUDA with none wanted", Cuda, 2, 1, Some(0.0), "2,5", None),
        ] {
            let checkpoint_every = std::time::Duration::MAX;
            let settings =
                Settings { retries: 0, timeout: None, checkpoint_every, keep_weights: None, cores: each_cores, gpus };
            let capacity =
                Capacity::new(cores, device, &settings, || granted.split_terminator(',').map(str::to_owned).collect());
            let words = |it: Capacity| {
                it.slots.iter().map(|it| it.as_ref().map_or("-".into(), |it| it.join(","))).collect::<Vec<_>>()
            };
            assert_eq!(capacity.ok().map(|it| words(it).join(" ")).as_deref(), expected, "{case}");
        }
    }
}
