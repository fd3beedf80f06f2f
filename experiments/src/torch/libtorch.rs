//! Finding or fetching libtorch, and starting `syrinx-torch` with it.

use std::env::consts::DLL_SUFFIX;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::executable;

/// It is a script because `./do` needs it before anything is built.
const SCRIPT: &str = include_str!("../../../torch/libtorch.sh");

const SEARCH_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// The script's progress and its reasons go to stderr.
fn ask(question: &str) -> Option<PathBuf> {
    let answer = Command::new("/bin/sh").args(["-c", SCRIPT, "libtorch", question]).stderr(Stdio::inherit()).output();
    let printed = answer.ok().filter(|it| it.status.success())?.stdout;
    Some(OsStr::from_bytes(printed.strip_suffix(b"\n")?).into())
}

/// The folder of `LIBTORCH`, or else of one that was fetched.
pub fn find() -> Option<PathBuf> {
    ask("find")
}

/// As [`find`], but it fetches one where there is none, or none with CUDA.
pub fn provide(cuda: bool) -> Result<PathBuf, String> {
    ask(if cuda { "cuda" } else { "cpu" }).ok_or_else(|| "libtorch is missing; `syrinx libtorch` fetches it".to_owned())
}

/// Whether `syrinx-torch` starts with no help, as it does with the libtorch that it was built against.
pub fn is_linked(executable: &Path) -> bool {
    // Any argument has it print its usage and exit with 2.
    Command::new(executable).arg("--help").output().is_ok_and(|it| it.status.code() == Some(2))
}

/// A process settles on its libtorch once, so that a fetch which fails is not tried again by every slot.
pub(super) fn engine(cuda: bool) -> Result<Command, String> {
    static FOLDER: OnceLock<Result<Option<PathBuf>, String>> = OnceLock::new();
    let executable = executable()?;
    let folder = FOLDER.get_or_init(|| match find() {
        None if !is_linked(&executable) => provide(cuda).map(Some),
        found => Ok(found),
    });
    let mut command = Command::new(executable);
    if let Some(folder) = folder.clone()? {
        // Through any link, since the library finds its neighbours from its own place.
        let library = folder.join(format!("lib/libtorch_cpu{DLL_SUFFIX}"));
        let mut path = library.canonicalize().unwrap_or(library);
        path.pop();
        let mut path = path.into_os_string();
        if let Some(others) = std::env::var_os(SEARCH_PATH).filter(|it| !it.is_empty()) {
            path.extend([OsStr::new(":"), &others]);
        }
        command.env(SEARCH_PATH, path);
    }
    Ok(command)
}
