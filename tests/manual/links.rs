//! All that the manual points to is there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::page::{Page, root};

/// A word that starts with one of these and a slash is a path from the project's root.
const FOLDERS: [&str; 9] = [
    ".ci",
    "benches",
    "crates",
    "docs",
    "examples",
    "fuzz",
    "packaging",
    "scripts",
    "tests",
];

fn sources() -> Result<Vec<PathBuf>> {
    let mut folders =
        Vec::from(["benches", "crates", "examples", "tests"].map(|it| root().join(it)));
    let mut sources = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                sources.push(path);
            }
        }
    }
    Ok(sources)
}

fn broken_links(page: &Page) -> Vec<String> {
    let folder = page.path.parent().unwrap_or(Path::new(""));
    let resolves = |link: &str| {
        let has = |page: &Page, anchor| page.anchors().any(|it| it == anchor);
        match link.split_once('#') {
            None => root().join(folder).join(link).exists(),
            Some(("", anchor)) => has(page, anchor),
            Some((file, anchor)) => Page::read(folder.join(file)).is_ok_and(|it| has(&it, anchor)),
        }
    };
    let relative = page.links().filter(|link| !link.contains("://"));
    let broken = relative.filter(|link| !resolves(link));
    Vec::from_iter(broken.map(|link| format!("{}: {link}", page.path.display())))
}

fn missing_files(page: &Page, sources: &[PathBuf]) -> Vec<String> {
    let shell = page.blocks.iter().filter(|block| block.is_shell());
    let code = page.spans().chain(shell.map(|block| block.text.as_str()));
    let words = Vec::from_iter(code.flat_map(str::split_whitespace));
    let mut missing = Vec::new();
    for (&before, &word) in [""].iter().chain(&words).zip(&words) {
        let exists = match (before, word.split_once('/')) {
            ("--example", _) => root().join(format!("examples/{word}.rs")).exists(),
            ("--bench", _) => root().join(format!("benches/{word}.rs")).exists(),
            (_, Some((folder, _))) if FOLDERS.contains(&folder) => root().join(word).exists(),
            _ if word.ends_with(".rs") => sources.iter().any(|source| source.ends_with(word)),
            _ => continue,
        };
        if !exists {
            missing.push(format!("{}: {word}", page.path.display()));
        }
    }
    missing
}

#[test]
fn every_relative_link_and_anchor_resolves() -> Result<()> {
    let broken = Vec::from_iter(Page::all()?.iter().flat_map(broken_links));
    assert_eq!(broken, [""; 0]);
    Ok(())
}

#[test]
fn every_source_file_that_is_named_exists() -> Result<()> {
    let (pages, sources) = (Page::current()?, sources()?);
    let missing = pages.iter().flat_map(|page| missing_files(page, &sources));
    assert_eq!(Vec::from_iter(missing), [""; 0]);
    Ok(())
}

#[test]
fn a_broken_link_or_a_missing_file_is_found() -> Result<()> {
    let text = "# A `b`: c\n[](#a-b-c) [](#d) [](proxy.md#misses) [](proxy.md#e) [](f.md)
        `scripts/test` `scripts/g` `front/mod.rs` `front/h.rs` `cargo run --example i`";
    let page = Page::parse("docs/new.md", text)?;
    let found = [broken_links(&page), missing_files(&page, &sources()?)].concat();
    let faults = ["#d", "proxy.md#e", "f.md", "scripts/g", "front/h.rs", "i"];
    assert_eq!(found, faults.map(|it| format!("docs/new.md: {it}")));
    Ok(())
}

#[test]
fn the_rules_that_tests_cite_are_just_those_of_the_threat_model() -> Result<()> {
    let page = Page::read("docs/threat-model.md")?.prose.to_lowercase();
    let rules = page.lines().filter_map(|line| line.strip_prefix("- **"));
    let rules = BTreeSet::from_iter(rules.filter_map(|rule| rule.split("**").next()));
    assert!(!rules.is_empty());

    let sources = sources()?.into_iter().map(std::fs::read_to_string);
    let sources = sources.collect::<Result<String, _>>()?;
    let lines = sources.lines().map(str::trim);
    let cited = lines.filter_map(|line| line.strip_prefix("/// Threat model: "));
    assert_eq!(BTreeSet::from_iter(cited), rules);
    Ok(())
}
