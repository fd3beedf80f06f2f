//! The report as one HTML page, with no scripts and nothing to fetch.

use syrinx_sweep::format::REPORT_FOLDER;

use super::published::DIFFERS;
use super::{PAGE_ROWS, Part, Report};
use crate::figure::PAGE_WIDTH;
use crate::table::Table;
use crate::table::escape::markup;
use crate::words;

/// Figures are laid out a second time for a phone, where shrinking the first would make its text too small to read.
const PHONE_WIDTH: f64 = 360.0;

pub fn html(report: &Report) -> String {
    let (title, status) = (markup(&report.title), markup(&report.status));
    let notes: String = report.notes.iter().map(|note| format!("<p><strong>{}</strong></p>\n", markup(note))).collect();
    let contents: String = report
        .parts
        .iter()
        .map(|part| format!("<li><a href=\"#{}\">{}</a></li>", part.name, markup(&part.title)))
        .collect();
    let skipped =
        report.skipped.iter().map(|(title, reason)| format!("<li>{}: {}.</li>", markup(title), prose(reason)));
    let skipped = match report.skipped.is_empty() {
        true => String::new(),
        false => format!("<div class=\"note\">Not carried out:<ul>{}</ul></div>", skipped.collect::<String>()),
    };
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>{title}</title>\n\
         \
         <style>\n{}</style>\n</head>\n<body>\n<h1>{title}</h1>\n<p>{status}</p>\n{notes}{skipped}\n<nav><ol>{contents}</ol></nav>\n\
         {}{}{}<footer>Written by syrinx-analysis {}.</footer>\n</body>\n</html>\n",
        include_str!("page.css"),
        report.parts.iter().enumerate().map(|(index, part)| section(index + 1, part)).collect::<String>(),
        definitions("Fixed parameters", "constants", &report.constants),
        definitions("Columns", "meanings", &report.meanings),
        env!("CARGO_PKG_VERSION"),
    )
}

pub fn link(file: &str) -> String {
    format!("href=\"{REPORT_FOLDER}/{file}\"")
}

fn section(number: usize, part: &Part) -> String {
    let figure = part.figure.as_ref().map_or(String::new(), |figure| {
        let [wide, narrow] = [PAGE_WIDTH, PHONE_WIDTH].map(|width| figure.svg(width, &part.title));
        format!("<figure class=\"wide\">{wide}</figure><figure class=\"narrow\">{narrow}</figure>\n")
    });
    let table = if part.has_table() { table(&part.table) } else { String::new() };
    let notes: String =
        part.table.notes.iter().map(|note| format!("<p class=\"note\">{}</p>\n", prose(note))).collect();
    let files = part.extensions().map(|it| format!(" <a {}>{it}</a>", link(&format!("{}.{it}", part.name))));
    format!(
        "<section id=\"{}\">\n<h2>{number}. {}</h2>\n{figure}{table}<p class=\"caption\">{} <span \
         class=\"files\">{}</span></p>\n{notes}</section>\n",
        part.name,
        markup(&part.title),
        prose(&part.table.caption),
        files.collect::<String>(),
    )
}

fn table(table: &Table) -> String {
    let shown = table.shown(PAGE_ROWS);
    let class = |numeric: bool| if numeric { " class=\"number\"" } else { "" };
    let heading = |(key, &numeric): (&String, &bool)| {
        format!("<th{}>{}</th>", class(numeric), markup(key).replace('_', "_<wbr>"))
    };
    let cell = |(text, &numeric): (&String, &bool)| match text.as_str() {
        DIFFERS => format!("<td><strong>{DIFFERS}</strong></td>"),
        _ if numeric && text.starts_with('-') => format!("<td{}>−{}</td>", class(numeric), markup(&text[1..])),
        _ => format!("<td{}>{}</td>", class(numeric), markup(text)),
    };
    let row =
        |cells: &Vec<String>| format!("<tr>{}</tr>\n", cells.iter().zip(&shown.numeric).map(cell).collect::<String>());
    let more = match table.rows.len() - shown.rows.len() {
        0 => String::new(),
        more => format!("<p class=\"note\">The CSV file has {}.</p>\n", words::count(more, "more row")),
    };
    format!(
        "<div class=\"table\" \
         tabindex=\"0\"><table>\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>\n{more}",
        shown.header.iter().zip(&shown.numeric).map(heading).collect::<String>(),
        shown.rows.iter().map(row).collect::<String>(),
    )
}

fn definitions(title: &str, class: &str, entries: &[(String, String)]) -> String {
    let entry =
        |(term, text): &(String, String)| format!("<div><dt>{}</dt><dd>{}</dd></div>", markup(term), prose(text));
    match entries.is_empty() {
        true => String::new(),
        false => {
            format!("<h2>{title}</h2>\n<dl class=\"{class}\">{}</dl>\n", entries.iter().map(entry).collect::<String>())
        }
    }
}

/// A sentence, with what it has between backticks set as code.
fn prose(text: &str) -> String {
    let pieces = text.split('`').map(markup).enumerate();
    match text.matches('`').count() % 2 {
        0 => {
            pieces.map(|(index, piece)| if index % 2 == 1 { format!("<code>{piece}</code>") } else { piece }).collect()
        }
        _ => markup(text),
    }
}
