//! Shows progress and results, and puts the results in their places in the manual.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressIterator, ProgressStyle};

/// A bar on a terminal, and a line anywhere else.
pub(crate) fn progress_bar(what: &str, count: usize) -> ProgressBar {
    eprintln!("measuring {count} {what}");
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")
        .expect("a valid template");
    ProgressBar::new(count as u64).with_style(style)
}

/// The items, under a [`progress_bar`].
pub(crate) fn progress<'a, T>(what: &'static str, items: &'a [T]) -> impl Iterator<Item = &'a T> {
    items.iter().progress_with(progress_bar(what, items.len()))
}

/// A Markdown table. Its header and rows are cells between `|`.
pub(crate) struct Table(String);

impl Table {
    pub(crate) fn new(header: &str) -> Self {
        Self(format!(
            "| {header} |\n|---|{}\n",
            "--:|".repeat(header.matches('|').count())
        ))
    }

    pub(crate) fn row(&mut self, cells: String) {
        self.0 += &format!("| {cells} |\n");
    }

    /// A paragraph below the last row.
    pub(crate) fn note(&mut self, text: String) {
        self.0 += &format!("\n{text}\n");
    }
}

/// The page to rewrite, if there is one.
pub(crate) struct Report(pub(crate) Option<PathBuf>);

impl Report {
    pub(crate) fn table(&self, name: &str, table: &Table) -> Result<()> {
        self.text(name, &table.0)
    }

    pub(crate) fn text(&self, name: &str, new: &str) -> Result<()> {
        println!("\n{name}\n{new}");
        let Some(page) = &self.0 else { return Ok(()) };
        let text =
            fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
        let text = replace(&text, name, new)
            .with_context(|| format!("{} has no place for {name}", page.display()))?;
        Ok(fs::write(page, text)?)
    }

    pub(crate) fn figure(&self, name: &str, svg: &str) -> Result<()> {
        let Some(page) = &self.0 else { return Ok(()) };
        let folder = page.with_file_name("figures");
        fs::create_dir_all(&folder)?;
        Ok(fs::write(folder.join(format!("{name}.svg")), svg)?)
    }
}

fn replace(text: &str, name: &str, table: &str) -> Option<String> {
    let (begin, end) = (format!("<!-- table: {name} -->\n"), "<!-- end -->");
    let (before, rest) = text.split_once(&begin)?;
    let (_, after) = rest.split_once(end)?;
    Some(format!("{before}{begin}{table}{end}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_table_is_replaced() {
        let page = |second| {
            format!(
                "<!-- table: a -->\nold\n<!-- end -->\n<!-- table: b -->\n{second}<!-- end -->\ntext"
            )
        };
        assert_eq!(replace(&page("old\n"), "b", "new\n"), Some(page("new\n")));
        assert_eq!(replace(&page("old\n"), "c", "new\n"), None);
    }
}
