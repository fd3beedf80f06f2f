//! A sweep as Kubernetes objects. The coordinator and the workers are Jobs, and Kubernetes itself restarts their pods,
//! so nothing here needs to stay running. `docs/kubernetes.md` has the whole picture.

mod apply;
mod fetch;
mod follow;
mod inputs;
mod kubectl;
mod objects;
mod patch;
mod probe;
mod transfer;

use std::path::Path;

pub use apply::apply;
pub use fetch::fetch;
pub use follow::follow;
pub use inputs::{Inputs, Mount, normal};
pub use kubectl::Kubectl;
pub use patch::Patches;
pub use probe::probe;
use syrinx_sweep::digest;
pub use transfer::{check_destination, origin, pack};

/// The results folder in a pod. It lies below the top of the volume, which may hold other things.
const RESULTS: &str = "/var/lib/syrinx/results";

/// An object's name may have 63 characters, and the longest suffix is `-coordinator-check`.
const LONGEST_NAME: usize = 45;

pub struct Deployment {
    /// Of the sweep in its namespace. Every object's name starts with it.
    pub name: String,
    pub namespace: Option<String>,
    pub image: String,
    /// `None` keeps what an existing volume has.
    pub storage: Option<String>,
    pub storage_class: Option<String>,
    pub pools: Vec<Pool>,
    pub inputs: Inputs,
    /// More flags for the coordinator's `syrinx run`.
    pub flags: Vec<String>,
    pub patches: Patches,
}

/// Workers that are alike.
pub struct Pool {
    pub workers: u32,
    pub cores: u32,
    pub gpus: u32,
    pub memory_mib: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Role {
    Coordinator,
    Cpu,
    Gpu,
    /// Shows the volume to `kubectl exec` when no coordinator does.
    Fetch,
}

impl Role {
    const JOBS: [Role; 3] = [Role::Coordinator, Role::Cpu, Role::Gpu];

    fn name(self) -> &'static str {
        match self {
            Role::Coordinator => "coordinator",
            Role::Cpu => "cpu",
            Role::Gpu => "gpu",
            Role::Fetch => "fetch",
        }
    }
}

impl Pool {
    fn role(&self) -> Role {
        if self.gpus > 0 { Role::Gpu } else { Role::Cpu }
    }
}

impl Deployment {
    fn name_of(&self, role: Role) -> String {
        format!("{}-{}", self.name, role.name())
    }

    /// Picks out all of the sweep's objects.
    pub fn selector(&self) -> String {
        format!("app.kubernetes.io/name=syrinx,app.kubernetes.io/instance={}", self.name)
    }

    fn selector_of(&self, role: Role) -> String {
        format!("{},app.kubernetes.io/component={}", self.selector(), role.name())
    }
}

/// The whole path enters, since many projects have a `results/sweep` and one must not replace another's Jobs.
pub fn name_for(results: &Path) -> String {
    let results = normal(results);
    let words = results.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words: Vec<_> = words.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let start: String = format!("syrinx-{}", words.join("-")).chars().take(LONGEST_NAME - 9).collect();
    let hash = digest(results.as_os_str().as_encoded_bytes()).unwrap_or_default();
    format!("{}-{hash:.8}", start.trim_end_matches('-'))
}

/// A Service's name has the strictest rule: a label of RFC 1035.
pub fn parse_name(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= LONGEST_NAME
        && text.starts_with(|it: char| it.is_ascii_lowercase())
        && !text.ends_with('-')
        && text.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-'));
    is_valid.then(|| text.to_owned()).ok_or_else(|| {
        format!("use up to {LONGEST_NAME} lower-case letters, digits and inner hyphens, and start with a letter")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_valid_name_of_its_own() {
        let long = format!("/a/{}", "long-".repeat(30));
        let folders = ["/a/song", "/b/song", "/a/Song", "/a/鳥", "/a/_x_ $(y)_", "/", &long];
        let names: std::collections::HashSet<_> = folders.iter().map(|it| name_for(Path::new(it))).collect();
        assert_eq!(names.len(), folders.len());
        names.iter().for_each(|name| assert_eq!(parse_name(name).as_ref(), Ok(name)));
        assert_eq!(name_for(Path::new("/a/b/.././song/")), name_for(Path::new("/a/song")));
    }
}
