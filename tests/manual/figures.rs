//! The README repeats figures that a script writes into the manual, and must not drift from them.

use anyhow::{Context, Result};

use crate::page::Page;

/// The numbers in the cells of a text's tables, apart from the cell that labels each row.
fn figures(text: &str) -> Vec<String> {
    let rows = text.lines().filter(|line| line.starts_with('|'));
    let cells = rows.flat_map(|row| row.split('|').skip(2));
    cells.flat_map(numbers).collect()
}

fn numbers(text: &str) -> impl Iterator<Item = String> {
    let words = text.split_whitespace();
    let numbers = words.filter(|word| word.starts_with(|first: char| first.is_ascii_digit()));
    numbers.map(|number| number.replace(',', "").replace("1.00×", "1×"))
}

#[test]
fn each_figure_in_the_readmes_tables_is_one_that_was_measured_on_pages() -> Result<()> {
    let performance = Page::read("docs/performance.md")?.prose;
    let tables = performance.split("<!-- table: pages").skip(1);
    let tables = tables.filter_map(|rest| Some(rest.split_once("<!-- end -->")?.0));
    let measured = Vec::from_iter(tables.flat_map(numbers));

    let mut repeated = figures(&Page::read("README.md")?.prose);
    assert!(!repeated.is_empty());
    repeated.retain(|figure| !measured.contains(figure));
    assert_eq!(repeated, [""; 0], "copy them anew from docs/performance.md");
    Ok(())
}

#[test]
fn each_figure_in_the_readmes_line_on_the_engine_is_in_the_section_that_it_links() -> Result<()> {
    let performance = Page::read("docs/performance.md")?.prose;
    let mut sections = performance.split("\n## ");
    let answer = sections.find(|section| section.starts_with("Answer\n"));
    let measured = Vec::from_iter(numbers(answer.context("the section is gone")?));

    let readme = Page::read("README.md")?.prose;
    let mut paragraphs = readme.split("\n\n");
    let engine = paragraphs.find(|it| it.contains("(docs/performance.md#answer)"));
    let mut repeated = Vec::from_iter(numbers(engine.context("the line is gone")?));
    assert!(!repeated.is_empty());
    repeated.retain(|figure| !measured.contains(figure));
    assert_eq!(repeated, [""; 0], "copy them anew from docs/performance.md");
    Ok(())
}
