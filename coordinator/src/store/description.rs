//! The files that describe a folder's sweep: `sweep.toml`, `program.json`, `inputs.json`, `conditions.parquet` and the exhibits.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use syrinx_sweep::format::{self, Role, Table};
use syrinx_sweep::program::{Manifest, Program};
use syrinx_sweep::{Exhibit, Plan, Value, digest, rows, schema};

use super::durable::{self, Draft};
use super::layout::Folder;
use super::sealed::{self, SealedWriter};

/// Stands for the plan that the files were written from, so that an unchanged one is not written again.
const PLAN_KEY: &str = "syrinx.plan";

fn stamp(folder: &Folder, key: &str) -> Option<String> {
    sealed::open(&folder.root().join(format::CONDITIONS_FILE), Table::Runs).ok()?.schema().metadata().get(key).cloned()
}

/// The files that the user's program consisted of when the folder's results were made.
pub fn stored_manifest(folder: &Folder, program: &Program) -> Option<Manifest> {
    let mut manifest: Manifest =
        serde_json::from_slice(&fs_err::read(folder.root().join(format::MANIFEST_FILE)).ok()?).ok()?;
    let absent = fs_err::read(folder.absent()).ok().and_then(|json| serde_json::from_slice(&json).ok());
    manifest.note_outputs(absent.unwrap_or_default(), &program.folder);
    Some(manifest)
}

/// What the paths in `sweep.toml` held when it was run.
pub fn stored_digests(folder: &Folder) -> Option<BTreeMap<PathBuf, String>> {
    serde_json::from_slice(&fs_err::read(folder.root().join(format::INPUTS_FILE)).ok()?).ok()
}

/// Once the runs have ended. A file that appears after this is the user's doing, and so an input.
pub fn settle_outputs(folder: &Folder, program: &Program) -> Result<()> {
    if let Some(manifest) = stored_manifest(folder, program) {
        write_if_changed(
            folder,
            &folder.root().join(format::MANIFEST_FILE),
            &serde_json::to_string_pretty(&manifest)?,
        )?;
    }
    Ok(fs_err::remove_file(folder.absent())?)
}

/// The name of a file of the user's program that is not as the folder knew it.
pub fn code_change(folder: &Folder, plan: &Plan) -> Option<String> {
    let program = plan.program.as_ref()?;
    match stored_manifest(folder, program) {
        Some(earlier) => program.manifest.change_since(&earlier, &program.folder).map(str::to_owned),
        None => Some(folder.root().join(format::MANIFEST_FILE).display().to_string()),
    }
}

/// The name of an input or of a file of the program that is not as it was when the folder was last opened.
pub fn changed_file(folder: &Folder, plan: &Plan) -> Option<String> {
    let stored = stored_digests(folder).unwrap_or_default();
    let input = plan.files().iter().find(|(path, digest)| stored.get(*path).is_some_and(|it| it != *digest));
    input.map(|(path, _)| path.display().to_string()).or_else(|| code_change(folder, plan))
}

/// Each exhibit comes with the condition that it was made for.
pub type Exhibits = Vec<(Vec<Value>, Exhibit)>;

pub fn write_sweep(folder: &Folder, plan: &Plan) -> Result<()> {
    if let Some(Program { manifest, .. }) = &plan.program {
        write_if_changed(folder, &folder.root().join(format::MANIFEST_FILE), &serde_json::to_string_pretty(manifest)?)?;
        write_if_changed(folder, &folder.absent(), &serde_json::to_string(&manifest.absent)?)?;
    }
    if !plan.files().is_empty() {
        let digests: BTreeMap<_, _> =
            plan.files().iter().map(|(path, digest)| (path.to_string_lossy(), digest)).collect();
        write_if_changed(folder, &folder.root().join(format::INPUTS_FILE), &serde_json::to_string_pretty(&digests)?)?;
    }
    write_if_changed(folder, &folder.root().join(format::SWEEP_FILE), &plan.as_run)
}

pub fn write_if_changed(folder: &Folder, path: &Path, text: &str) -> Result<()> {
    if fs_err::read(path).ok().as_deref() != Some(text.as_bytes()) {
        let mut draft = Draft::new(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.commit(path)?;
    }
    Ok(())
}

pub fn write_tables(folder: &Folder, plan: &Plan, exhibits: impl FnOnce() -> Result<Exhibits>) -> Result<()> {
    let inputs: Vec<_> = plan.files().values().collect();
    let fingerprint = digest(serde_json::to_vec(&(&plan.as_run, &plan.declaration, inputs))?.as_slice())?;
    let path = folder.root().join(format::CONDITIONS_FILE);
    if stamp(folder, PLAN_KEY).as_ref() == Some(&fingerprint) && sealed::is_intact(&path)? {
        return Ok(());
    }
    write_exhibits(folder, plan, exhibits()?)?;
    let mut schema =
        schema::stamped(&plan.declaration, plan.declaration.parameters.iter().map(schema::parameter_field).collect());
    schema.metadata.insert(format::SEEDS_KEY.to_owned(), serde_json::to_string(&plan.seeds)?);
    schema.metadata.insert(PLAN_KEY.to_owned(), fingerprint);
    let schema = Arc::new(schema);
    let mut writer = SealedWriter::new(folder, Table::Runs, &schema)?;
    for conditions in plan.in_file_order().chunks(4096) {
        writer.write(&rows::batch(&schema, &conditions.iter().map(|&it| plan.values(it)).collect::<Vec<_>>())?)?;
    }
    writer.commit(&path)
}

fn write_exhibits(folder: &Folder, plan: &Plan, mut exhibits: Exhibits) -> Result<()> {
    let place = folder.root().join(format::EXHIBITS_FOLDER);
    durable::remove_folder(&place)?;
    exhibits.sort_by_key(|(_, exhibit)| exhibit.name);
    for alike in exhibits.chunk_by(|a, b| a.1.name == b.1.name) {
        let Exhibit { name, depends_on, columns, .. } = &alike[0].1;
        let parameters: Vec<usize> = depends_on.iter().filter_map(|name| plan.declaration.position(name)).collect();
        let leading = parameters.iter().map(|&it| schema::parameter_field(&plan.declaration.parameters[it]));
        let own = columns.iter().map(|(name, it)| schema::field(name, schema::data_type(*it), &Role::Reference, ""));
        let schema = Arc::new(schema::stamped(&plan.declaration, leading.chain(own).collect()));
        let mut writer = SealedWriter::new(folder, Table::Runs, &schema)?;
        for (condition, exhibit) in alike {
            let row = |own: &Vec<Value>| parameters.iter().map(|&it| &condition[it]).chain(own).cloned().collect();
            writer.write(&rows::batch(&schema, &exhibit.rows.iter().map(row).collect::<Vec<_>>())?)?;
        }
        writer.commit(&place.join(format!("{name}.parquet")))?;
    }
    Ok(())
}
