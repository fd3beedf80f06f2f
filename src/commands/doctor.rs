//! `syrinx doctor`. It only looks: it fetches nothing, and contacts no cluster.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Serialize;
use syrinx_experiments::torch::{self, libtorch};
use syrinx_experiments::{Level, Setup};
use syrinx_worker::granted_gpus;

use crate::cli::{self, Format};
use crate::{Exit, print};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
#[serde(tag = "state", content = "detail", rename_all = "lowercase")]
enum Finding {
    Ok(String),
    /// Only some uses need it.
    Absent(String),
    /// It is here, and does not work.
    Broken(String),
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (gpus, libtorch) = (granted_gpus(), libtorch::find());
    let engine = engine(libtorch.is_some());
    let gpus = match (gpus.first(), &engine) {
        (None, _) => Finding::Absent("neither CUDA_VISIBLE_DEVICES nor `nvidia-smi` names one".into()),
        (Some(first), Finding::Ok(_)) => match start(vec![first.clone()]) {
            Ok(()) => Finding::Ok(format!("{}; the torch engine starts on the first", gpus.join(", "))),
            Err(reason) => Finding::Broken(format!("{}; the torch engine cannot use them: {reason}", gpus.join(", "))),
        },
        (Some(_), _) => Finding::Ok(gpus.join(", ")),
    };
    let libtorch = match (libtorch, &engine) {
        (Some(folder), _) => Finding::Ok(folder.display().to_string()),
        (None, Finding::Ok(_)) => Finding::Ok("the one that `syrinx-torch` was built against".into()),
        (None, _) => Finding::Absent("`syrinx libtorch` fetches it, as does the first sweep that needs it".into()),
    };
    let platform = format!("{} on {} {}", syrinx::VERSION, std::env::consts::ARCH, std::env::consts::OS);
    let findings = [
        ("syrinx", Finding::Ok(platform)),
        ("syrinx-analysis", analysis()?),
        ("syrinx-torch", engine),
        ("libtorch", libtorch),
        ("cores", Finding::Ok(cli::cores(None).to_string())),
        ("simd", Finding::Ok(simd())),
        ("gpus", gpus),
        ("slurm", programs(&["sbatch", "squeue", "scancel"], "--on slurm")),
        ("kubectl", programs(&["kubectl"], "--on kubernetes")),
    ];

    let exit = if findings.iter().any(|it| matches!(it.1, Finding::Broken(_))) { Exit::Failure } else { Exit::Success };
    if arguments.format == Format::Json {
        let object = findings.iter().map(|(name, finding)| Ok(((*name).to_owned(), serde_json::to_value(finding)?)));
        print::json(&object.collect::<Result<serde_json::Map<_, _>>>()?)?;
    } else {
        let rows = findings.into_iter().map(|(name, finding)| match finding {
            Finding::Ok(detail) => vec![name.into(), "ok".into(), detail],
            Finding::Absent(detail) => vec![name.into(), "absent".into(), detail],
            Finding::Broken(detail) => vec![name.into(), "BROKEN".into(), detail],
        });
        print::line(print::table(["what", "state", "detail"], rows))?;
    }
    Ok(exit)
}

fn analysis() -> Result<Finding> {
    let path = std::env::current_exe()?.with_file_name("syrinx-analysis");
    let Ok(output) = Command::new(&path).arg("--version").output() else {
        return Ok(Finding::Absent(format!(
            "there is no {}; docs/install.md says how to install both",
            path.display()
        )));
    };
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok(match printed.trim_end().ends_with(syrinx::VERSION) {
        true => Finding::Ok(path.display().to_string()),
        false => Finding::Broken(format!("{} is `{}`; install both again", path.display(), printed.trim_end())),
    })
}

fn engine(has_libtorch: bool) -> Finding {
    match torch::executable() {
        Err(reason) => Finding::Absent(reason),
        Ok(path) if !has_libtorch && !libtorch::is_linked(&path) => {
            Finding::Absent(format!("{} needs libtorch", path.display()))
        }
        Ok(path) => start(Vec::new()).map_or_else(Finding::Broken, |()| Finding::Ok(path.display().to_string())),
    }
}

fn start(gpus: Vec<String>) -> Result<(), String> {
    (torch::SONG.start)(&Setup { gpus: Some(gpus), ..Setup::default() }).map(drop)
}

/// The level that the native engine dispatches to.
fn simd() -> String {
    let level = format!("{:?}", Level::new());
    match level.split('(').next().unwrap_or_default() {
        "Fallback" => "none".into(),
        "Avx512" => "AVX-512".into(),
        name => name.to_uppercase().replace('_', "."),
    }
}

fn programs(names: &[&str], needed_by: &str) -> Finding {
    let found = names.iter().map(|name| on_path(name).map(|it| it.display().to_string()).ok_or(name));
    match found.collect::<Result<Vec<_>, _>>() {
        Ok(paths) => Finding::Ok(paths.join(", ")),
        Err(name) => Finding::Absent(format!("`{name}` is not on the PATH; only `{needed_by}` needs it")),
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    let runs = |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| runs(path))
}
