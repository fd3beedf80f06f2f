//! How the sweep's files reach the pods. Each appears at the path that it has here, so the sweep file, its command and
//! with them the runs' ids are the same on the cluster as on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use syrinx_sweep::{Plan, Problem};

/// All that a ConfigMap may hold.
const MOST_BYTES: u64 = 1 << 20;

/// Each is a mount of its own.
const MOST_FILES: usize = 200;

/// A file or folder of which the cluster has a copy on a volume.
#[derive(Clone, PartialEq)]
pub struct Mount {
    pub path: PathBuf,
    pub claim: String,
    /// Its place on the volume; empty for the top.
    pub inside: String,
}

impl std::str::FromStr for Mount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let example = "write a path here, an equals sign and a PersistentVolumeClaim, such as corpus=datasets/corpus";
        let (path, source) = text.rsplit_once('=').ok_or(example)?;
        let (claim, inside) = source.split_once('/').unwrap_or((source, ""));
        if path.is_empty() || claim.is_empty() {
            return Err(example);
        }
        Ok(Self { path: normal(Path::new(path)), claim: claim.to_owned(), inside: inside.trim_matches('/').to_owned() })
    }
}

#[derive(Default)]
pub struct Inputs {
    /// As run, with the command line applied.
    pub(super) sweep: String,
    /// Those that travel in the ConfigMap.
    pub(super) files: BTreeMap<PathBuf, File>,
    pub(super) mounts: Vec<Mount>,
    /// Workers get tracked files from the coordinator. Only a program can read others, and then needs them side by side.
    pub(super) for_workers: bool,
    /// Changes with the content of any input, wherever it is kept.
    pub(super) fingerprint: String,
}

#[derive(Default)]
pub(super) struct File {
    pub content: Vec<u8>,
    pub executable: bool,
}

impl Inputs {
    /// The image has its own copy of everything under `in_image`.
    pub fn gather(plan: &Plan, mounts: Vec<Mount>, in_image: &[PathBuf]) -> Result<Self> {
        let there: Vec<_> =
            mounts.iter().map(|it| it.path.clone()).chain(in_image.iter().map(|it| normal(it))).collect();
        let is_there = |path: &Path| there.iter().any(|it| normal(path).starts_with(it));
        let mut named: Vec<PathBuf> = plan.files().keys().cloned().collect();
        if let Some(program) = &plan.program {
            named.extend(program.manifest.files.keys().map(|name| program.folder.join(name)));
            let untracked = program.manifest.untracked.iter().map(|name| program.folder.join(name));
            for path in untracked.filter(|path| path.exists() && !is_there(path)) {
                tracing::warn!("{} is untracked, so pods will not have it without `--mount`", path.display());
            }
        }

        let carried: BTreeMap<_, _> = named.iter().filter(|it| !is_there(it)).map(|it| (normal(it), it)).collect();
        check_room(plan.as_run.len() as u64, carried.values().copied())?;
        let mut files = BTreeMap::new();
        for (place, path) in carried {
            let executable = fs_err::metadata(path)?.permissions().mode() & 0o100 != 0;
            files.insert(place, File { content: fs_err::read(path)?, executable });
        }
        // `a/../b` leads nowhere unless `a` exists, and a mount is the only way to make a folder.
        let climbed =
            named.iter().flat_map(|it| it.ancestors()).filter(|it| it.ends_with("..")).filter_map(Path::parent);
        for folder in climbed.map(normal).filter(|it| !is_there(it)).collect::<BTreeSet<_>>() {
            if !files.keys().chain(&there).any(|path| path.starts_with(&folder)) {
                files.insert(folder.join(".syrinx"), File::default());
            }
        }
        let mut places = files.keys().chain(mounts.iter().map(|it| &it.path));
        if let Some(path) = places.find(|path| path.to_string_lossy().contains(':')) {
            let help = "rename it: Kubernetes allows no colon in the path of a mount";
            return Err(Problem::new(format!("{} cannot be mounted in a pod", path.display()), help).into());
        }
        let for_workers = plan.program.is_some() && !there.is_empty();
        let fingerprint = format!("{:?} {}", plan.files(), plan.code());
        Ok(Self { sweep: plan.as_run.clone(), files, mounts, for_workers, fingerprint })
    }
}

fn check_room<'a>(sweep_bytes: u64, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let refusal = |what: String, path: &Path| {
        let path = normal(path).display().to_string();
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        let help = format!(
            "copy it to a volume of the cluster and add `--mount {quoted}=CLAIM/FOLDER`;\n\
             or build it into the image at the same path and add `--in-image {quoted}`; docs/kubernetes.md shows both"
        );
        Err(Problem::new(format!("{path} cannot be sent to the cluster: {what}"), help).into())
    };
    if sweep_bytes > MOST_BYTES {
        let help = "write long axes as ranges, such as { from = 1, to = 1000 }";
        return Err(Problem::new("the sweep file is larger than the 1 MiB of a ConfigMap", help).into());
    }
    let (mut sizes, mut crowds) = (Vec::new(), BTreeMap::new());
    for path in paths {
        let metadata = fs_err::metadata(path)?;
        if metadata.is_dir() {
            return refusal("it is a folder, and only small files travel with the sweep".into(), path);
        }
        sizes.push((metadata.len(), path));
        *crowds.entry(path.parent().unwrap_or(path)).or_insert(0) += 1;
    }
    let bytes = sweep_bytes + sizes.iter().map(|it| it.0).sum::<u64>();
    match (sizes.iter().max(), crowds.iter().max_by_key(|it| it.1)) {
        (_, Some((fullest, _))) if sizes.len() > MOST_FILES => {
            refusal(format!("the sweep has {} files, and {MOST_FILES} can travel with it", sizes.len()), fullest)
        }
        (Some((_, largest)), _) if bytes > MOST_BYTES => {
            refusal(format!("the sweep's files have {} KiB, and a ConfigMap holds 1024", bytes.div_ceil(1024)), largest)
        }
        _ => Ok(()),
    }
}

/// Absolute and without `..`, as a pod resolves it: this machine's links are not there.
pub fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if component == Component::ParentDir { _ = normal.pop() } else { normal.push(component) }
    }
    normal
}
