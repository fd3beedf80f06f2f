//! The figures, drawn again when the folder has new runs.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use syrinx_analysis::report::Part;
use syrinx_analysis::report::live::{Figures, Live};
use syrinx_coordinator::store::Folder;

use super::files::Files;

const TABLE_ROWS: usize = 20;

pub struct Painter {
    folder: Folder,
    live: Live,
    drawn_from: Option<Files>,
    drawn: Arc<Drawn>,
}

pub struct Drawn {
    pub version: u64,
    figures: Figures,
    problem: Option<String>,
}

impl Painter {
    pub fn new(folder: Folder) -> Self {
        let drawn = Drawn { version: 0, figures: Figures { runs: 0, parts: Vec::new() }, problem: None };
        Self { live: Live::new(folder.root()), folder, drawn_from: None, drawn: Arc::new(drawn) }
    }

    pub fn draw(&mut self) -> Arc<Drawn> {
        let files = Files::of(&self.folder);
        if self.drawn_from.as_ref() == Some(&files) {
            return self.drawn.clone();
        }
        // Results have been archived or forgotten, and the same ids may come back from an edited program.
        if self.drawn_from.iter().flat_map(|it| &it.runs).any(|path| files.runs.binary_search(path).is_err()) {
            self.live.forget();
        }
        let outcome = self.live.draw(&files.shards);
        let is_whole = |figures: &Figures| figures.parts.iter().all(|part| part.figure.is_some());
        // Publishing may have moved a file from under the reader. The last figures stand until the next try.
        if !outcome.as_ref().is_ok_and(is_whole) && files.shards.iter().chain(&files.runs).any(|path| !path.exists()) {
            return self.drawn.clone();
        }
        let (figures, problem) = match outcome {
            Ok(figures) => (figures, None),
            Err(error) => (Figures { runs: 0, parts: Vec::new() }, Some(error.to_string())),
        };
        self.drawn_from = Some(files);
        self.drawn = Arc::new(Drawn { version: self.drawn.version + 1, figures, problem });
        self.drawn.clone()
    }
}

impl Drawn {
    /// Laid out for `width` pixels. All but `svg` is plain text.
    pub fn json(&self, width: f64) -> Json {
        let part = |Part { name, title, figure, table, .. }: &Part| {
            let shown = table.shown(TABLE_ROWS);
            json!({
                "name": name,
                "title": title,
                "svg": figure.as_ref().map(|figure| figure.svg(width, title)),
                "header": shown.header,
                "rows": shown.rows,
                "caption": table.caption,
                "notes": table.notes,
            })
        };
        let parts: Vec<Json> = self.figures.parts.iter().map(part).collect();
        json!({ "version": self.version, "runs": self.figures.runs, "problem": self.problem, "parts": parts })
    }
}
