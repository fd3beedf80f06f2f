//! A corpus's digest and its features, each worked out once and kept in the user's cache folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use syrinx_sweep::{Problem, counted};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

use crate::extract::{Failure, extract};
use crate::stamps::still_hold;
use crate::survey::Survey;
use crate::{Fault, Features};

fn cache_folder() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("syrinx/corpus"))
}

fn refusal(folder: &Path, mut faults: Vec<Fault>) -> Problem {
    let others = faults.len() - 1;
    let mut problem = Problem::from(faults.swap_remove(0));
    if others > 0 {
        let others = counted(others, "more problem");
        problem.help += &format!("\n`syrinx corpus describe {}` lists this and {others}", folder.display());
    }
    problem
}

fn sound_survey(folder: &Path) -> Result<Survey, Problem> {
    let survey = Survey::of(folder);
    if survey.faults.is_empty() { Ok(survey) } else { Err(refusal(folder, survey.faults)) }
}

/// 32 hex digits that stand for everything in the corpus that training can see, and for nothing else.
pub fn digest(folder: &Path) -> Result<String, Problem> {
    // Another build may read the same files differently, so each executable keeps its own memo.
    let program = std::env::current_exe().unwrap_or_default();
    let memo = cache_folder().zip(folder.canonicalize().ok()).map(|(cache, folder)| {
        let key = [folder.as_os_str().as_bytes(), program.as_os_str().as_bytes()].join(&0);
        cache.join(format!("{:032x}.seen", xxh3_128(&key)))
    });
    if let Some(digest) = memo.as_deref().and_then(|memo| recall(memo, folder)) {
        return Ok(digest);
    }
    let survey = sound_survey(folder)?;
    let digest = survey.digest();
    survey.stamps.file(&program);
    if let Some((memo, record)) = memo.zip(survey.stamps.record()) {
        // Without a memo the next call is only slower.
        let _ = remember(&memo, folder, &digest, &record);
    }
    Ok(digest)
}

/// The record names files as they were reached, so it holds only for the same way to the folder.
fn seal(folder: &Path, body: &[u8]) -> Option<[u8; 16]> {
    let way = std::path::absolute(folder).ok()?;
    Some((xxh3_128(body) ^ xxh3_128(way.as_os_str().as_bytes())).to_le_bytes())
}

fn recall(memo: &Path, folder: &Path) -> Option<String> {
    let bytes = fs::read(memo).ok()?;
    let (sealed, body) = bytes.split_first_chunk()?;
    let (digest, record) = body.split_at_checked(32)?;
    (seal(folder, body)? == *sealed && still_hold(record)).then(|| String::from_utf8_lossy(digest).into_owned())
}

fn remember(memo: &Path, folder: &Path, digest: &str, record: &[u8]) -> Option<()> {
    let body = [digest.as_bytes(), record].concat();
    fs::create_dir_all(memo.parent()?).ok()?;
    let mut file = NamedTempFile::new_in(memo.parent()?).ok()?;
    file.write_all(&[&seal(folder, &body)?[..], &body].concat()).ok()?;
    file.persist(memo).ok().map(drop)
}

/// The file of features for the corpus with this digest, computed now unless the cache has a sound one.
pub fn prepare(folder: &Path, digest: &str) -> Result<PathBuf, Problem> {
    let help = "set XDG_CACHE_HOME to a folder that you may write in, with 50 MB free for each hour of speech";
    let cache = cache_folder().ok_or_else(|| Problem::new("there is no cache folder for the features", help))?;
    let unwritable = |error: io::Error| Problem::new(format!("cannot write in {}: {error}", cache.display()), help);
    let changed =
        |what: &Path| Problem::new(format!("{} changed while it was in use", what.display()), "run this again");
    if digest.len() != 32 || !digest.bytes().all(|it| it.is_ascii_hexdigit()) {
        return Err(Problem::new(format!("`{digest}` is not a corpus's digest"), "a digest is 32 hex digits"));
    }
    let path = cache.join(format!("{digest}.features"));
    let is_sound = || Features::open(&path).is_ok_and(|it| it.digest() == digest && it.verify().is_ok());
    if is_sound() {
        return Ok(path);
    }
    fs::create_dir_all(&cache).map_err(unwritable)?;
    // The lock only saves work. Where the file system has none, racing processes rename equal files into place.
    let (lock, unfinished) = (File::create(path.with_extension("lock")).map_err(unwritable)?, format!("{digest}.part"));
    if lock.lock().is_ok() {
        if is_sound() {
            return Ok(path);
        }
        for entry in fs::read_dir(&cache).map_err(unwritable)?.flatten() {
            if entry.file_name().as_bytes().starts_with(unfinished.as_bytes()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
    let survey = sound_survey(folder)?;
    if survey.digest() != digest {
        return Err(changed(folder));
    }
    let file = NamedTempFile::with_prefix_in(unfinished, &cache).map_err(unwritable)?;
    extract(&survey, digest, file.as_file()).map_err(|failure| match failure {
        Failure::Corpus(faults) => refusal(folder, faults),
        Failure::Writing(error) => unwritable(error),
    })?;
    if let Some(file) = survey.stamps.changed_file() {
        return Err(changed(&file));
    }
    // No sync: what a power cut leaves fails its checksums and is computed again.
    file.persist(&path).map_err(|it| unwritable(it.error))?;
    Ok(path)
}
