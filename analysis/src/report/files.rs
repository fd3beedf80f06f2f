//! Writes the report into its results folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use syrinx_sweep::format::{REPORT_FILE, REPORT_FOLDER};

use super::{Part, Report, page};
use crate::error::{Error, Result};
use crate::figure::PAGE_WIDTH;
use crate::table::Format;

impl Part {
    pub(super) fn extensions(&self) -> impl Iterator<Item = &'static str> {
        let kinds = [self.figure.is_some().then_some(["svg", "png"]), self.has_table().then_some(["csv", "tex"])];
        kinds.into_iter().flatten().flatten()
    }

    fn file(&self, extension: &str) -> Vec<u8> {
        match (extension, &self.figure) {
            ("svg", Some(figure)) => figure.svg(PAGE_WIDTH, &self.title).into_bytes(),
            ("png", Some(figure)) => figure.png(PAGE_WIDTH),
            ("csv", _) => self.in_full.as_ref().unwrap_or(&self.table).render(Format::Csv).into_bytes(),
            _ => self.table.render(Format::Latex).into_bytes(),
        }
    }
}

impl Report {
    /// Returns the page's path.
    pub fn write(&self) -> Result<PathBuf> {
        let (page_path, folder) = (self.folder.join(REPORT_FILE), self.folder.join(REPORT_FOLDER));
        fs::create_dir_all(&folder).map_err(failed(&folder))?;
        let files: Vec<_> = self.parts.iter().flat_map(|part| part.extensions().map(move |it| (part, it))).collect();
        let write_file = |&(part, extension): &(&Part, &str)| {
            let path = folder.join(format!("{}.{extension}", part.name));
            fs::write(&path, part.file(extension)).map_err(failed(&path))
        };
        let (page, written) = rayon::join(|| page::html(self), || files.par_iter().try_for_each(write_file));
        written?;

        // A figure of an earlier report could be taken for a current one. The user's own files were never linked.
        let earlier = fs::read_to_string(&page_path).unwrap_or_default();
        for entry in fs::read_dir(&folder).map_err(failed(&folder))?.flatten() {
            let link = page::link(&entry.file_name().to_string_lossy());
            if earlier.contains(&link) && !page.contains(&link) {
                fs::remove_file(entry.path()).map_err(failed(&entry.path()))?;
            }
        }
        let draft = self.folder.join(format!(".{REPORT_FILE}.{}", std::process::id()));
        fs::write(&draft, page).and_then(|()| fs::rename(&draft, &page_path)).map_err(failed(&page_path))?;
        Ok(page_path)
    }
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |cause| Error::Write { path, cause }
}
