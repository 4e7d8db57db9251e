//! Writes the reference from what the programs say of themselves, and holds the page to that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use pdns_testbed::{PROGRAMS, Replicas};

use crate::help::{help, subcommands};
use crate::page::{Page, root};
use crate::walk::follow;

const PAGE: &str = "docs/reference.md";
const REWRITE: &str = "PDNS_REWRITE=1 scripts/test --test manual reference::";
/// What stands above this line of the page is not generated.
const MARK: &str = "<!-- generated -->\n";
/// Between them, these pages start every program but `pdns-zone`, in every role.
const GUIDES: [&str; 3] = [
    "docs/attestation.md",
    "docs/authoritative.md",
    "docs/oblivious.md",
];
/// clap starts a flag's name before this column, and the lines below it here.
const TEXT_COLUMN: usize = 10;

/// A flag, an argument or a metric.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Item {
    name: String,
    text: String,
}

struct Section {
    /// A program, and any subcommands.
    command: String,
    /// What must follow the command.
    arguments: String,
    about: String,
    items: Vec<Item>,
}

impl Section {
    fn of_help(command: String, help: &str) -> Result<Self> {
        let (about, rest) = help.split_once("Usage: ").context("it has no usage")?;
        let (usage, rest) = rest.split_once('\n').context("it has no flags")?;
        let arguments = usage.strip_prefix(&command).context("it is another's")?;
        let arguments = ["[OPTIONS]", "[COMMAND]", "<COMMAND>"]
            .iter()
            .fold(arguments.into(), |text: String, it| text.replace(it, ""));
        Ok(Self {
            command,
            arguments: without_brackets(&arguments),
            about: Vec::from_iter(about.lines().filter_map(sentence)).join(" "),
            items: flags(rest),
        })
    }

    fn is_program(&self) -> bool {
        PROGRAMS.contains(&self.command.as_str())
    }
}

/// The two that everyone needs come first.
fn programs() -> [&'static str; PROGRAMS.len()] {
    let mut all = PROGRAMS;
    all.sort_by_key(|program| !["pdns-proxy", "pdns-server"].contains(program));
    all
}

/// `--names <FILE>` becomes `--names FILE`.
fn without_brackets(text: &str) -> String {
    Vec::from_iter(text.replace(['<', '>'], "").split_whitespace()).join(" ")
}

fn sentence(text: &str) -> Option<String> {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    (!text.is_empty()).then(|| format!("{}.", text.trim_end_matches('.')))
}

/// Makes sentences of one line of a flag's help.
fn sentences(line: &str) -> Vec<String> {
    if line == "Possible values:" {
        return Vec::new();
    }
    if let Some(value) = line.strip_prefix("- ") {
        return Vec::from_iter(sentence(&match value.split_once(':') {
            Some((value, meaning)) => format!("`{value}`: {meaning}"),
            None => format!("`{value}`"),
        }));
    }
    let line = line.replace("[default:", "\nDefault:");
    let line = line.replace("[possible values:", "\nValues:");
    let (text, notes) = line.split_once('\n').unwrap_or((&line, ""));
    let notes = notes.lines().map(str::trim);
    let notes = notes.filter_map(|note| sentence(note.strip_suffix(']')?));
    sentence(text).into_iter().chain(notes).collect()
}

/// The flags and arguments in a help text. Each has its own text beside it or below it.
fn flags(help: &str) -> Vec<Item> {
    let mut found = Vec::<(String, Vec<String>)>::new();
    for line in help.lines() {
        let words = line.trim_start();
        let column = line.len() - words.len();
        if column < TEXT_COLUMN && words.starts_with(['-', '<', '[']) {
            let (name, text) = words.split_once("  ").unwrap_or((words, ""));
            found.push((without_brackets(name), sentences(text)));
        } else if let Some((_, text)) = found.last_mut().filter(|_| column >= TEXT_COLUMN) {
            text.extend(sentences(words));
        }
    }
    found.retain(|(name, text)| name != "-h, --help" && !text.is_empty());
    let item = |(name, text): (_, Vec<_>)| Item {
        name,
        text: text.join(" "),
    };
    found.into_iter().map(item).collect()
}

/// A command and then those below it, each less the flags that it inherits.
fn commands(program: &str, path: &[&str], inherited: &[Item]) -> Result<Vec<Section>> {
    let help = help(program, path)?;
    let mut section = Section::of_help([&[program], path].concat().join(" "), &help)?;
    section.items.retain(|item| !inherited.contains(item));
    let inherited = [inherited, &section.items].concat();
    let mut sections = vec![section];
    for name in subcommands(&help).into_iter().filter(|it| *it != "help") {
        sections.extend(commands(program, &[path, &[name]].concat(), &inherited)?);
    }
    Ok(sections)
}

/// The metrics in a response of `/metrics`, each named as a query would name it.
fn metrics(response: &str) -> impl Iterator<Item = Item> {
    response.split("# HELP ").skip(1).filter_map(|family| {
        let mut lines = family.lines();
        let (name, text) = lines.next()?.split_once(' ')?;
        let (suffix, kind) = match lines.next()?.rsplit(' ').next()? {
            "counter" => ("_total", ""),
            "histogram" => ("", " A histogram."),
            _ => ("", ""),
        };
        let labels = lines.next()?.split(['{', '}']).nth(1).map(|labels| {
            let names = labels.split(',').filter_map(|it| it.split('=').next());
            format!("{{{}}}", Vec::from_iter(names).join(","))
        });
        Some(Item {
            name: format!("{name}{suffix}{}", labels.unwrap_or_default()),
            text: format!("{text}{kind}"),
        })
    })
}

/// Each program's metrics, once it has done what its guide shows.
async fn measured() -> Result<Vec<Section>> {
    let walks = GUIDES.map(async |guide| follow(&Page::read(guide)?).await?.metrics().await);
    let mut responses = try_join_all(walks).await?.concat();
    let zone = Replicas::found(4, "")?.ready().await?;
    zone.update(0, "update add www.corp.example 300 A 192.0.2.80")?;
    responses.push(("pdns-zone".into(), zone.members[0].get("/metrics").await?.1));

    let section = |program: &str| {
        let own = responses.iter().filter(|(it, _)| it == program);
        let items = BTreeSet::from_iter(own.flat_map(|(_, response)| metrics(response)));
        Section {
            command: program.into(),
            arguments: String::new(),
            about: String::new(),
            items: items.into_iter().collect(),
        }
    };
    Ok(programs().map(section).into())
}

fn list<'a>(items: impl IntoIterator<Item = &'a Item>) -> String {
    let line = |item: &Item| format!("- `{}`: {}\n", item.name, item.text);
    items.into_iter().map(line).collect()
}

/// Names the items that the `first` command has explained. A lone one is as short in full.
fn recall(first: &str, items: &[&Item]) -> String {
    if let [item] = *items {
        return list([item]);
    }
    let names = items.iter().filter_map(|item| item.name.split(' ').next());
    let names = Vec::from_iter(names).join("`, `");
    format!("- `{names}`: As for `{first}`.\n")
}

/// What every program has comes first. Whatever else recurs is explained only the first time.
fn chapter(title: &str, sections: &[Section]) -> String {
    let programs = || sections.iter().filter(|section| section.is_program());
    let mut common = sections[0].items.clone();
    common.retain(|item| programs().all(|program| program.items.contains(item)));
    let mut blocks = vec![format!("## {title} of every program\n"), list(&common)];

    let mut explained = BTreeMap::new();
    for section in sections {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for item in section.items.iter().filter(|item| !common.contains(item)) {
            let first = *explained.entry(item).or_insert(&section.command);
            groups.entry(first).or_default().push(item);
        }
        let mut lines = list(groups.remove(&section.command).unwrap_or_default());
        lines.extend(groups.iter().map(|(first, items)| recall(first, items)));

        let usage = format!("{} {}", section.command, section.arguments);
        blocks.push(match section.is_program() {
            true => format!("## {title} of `{}`\n", section.command),
            false => format!("### `{}`\n", usage.trim_end()),
        });
        blocks.push(format!("{}\n", section.about));
        blocks.push(lines);
    }
    blocks.retain(|block| !block.trim().is_empty());
    blocks.join("\n")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reference_says_what_the_programs_say() -> Result<()> {
    let commands = programs().into_iter().map(|it| commands(it, &[], &[]));
    let commands = commands.collect::<Result<Vec<_>>>()?;
    let flags = chapter("Flags", &Vec::from_iter(commands.into_iter().flatten()));
    let metrics = chapter("Metrics", &measured().await?);

    let path = root().join(PAGE);
    let old = fs::read_to_string(&path)?;
    let (preface, _) = old.split_once(MARK).context("the page has no mark")?;
    let new = format!("{preface}{MARK}\n{flags}\n{metrics}");
    if std::env::var_os("PDNS_REWRITE").is_some() {
        return Ok(fs::write(path, new)?);
    }
    let lacking = new.lines().find(|line| !old.contains(line));
    let lacking = lacking.unwrap_or_default();
    ensure!(
        old == new,
        "{PAGE} is out of date, so run `{REWRITE}`\n{lacking}"
    );
    Ok(())
}

#[test]
fn a_flag_reads_the_same_with_its_text_beside_it_or_below_it() {
    let beside = "Options:
      --listen <ADDR>  Where to listen [default: [::]:443] [possible values: a, b]
  -h, --help           Print help";
    let below = "Options:
      --listen <ADDR>
          Where to listen

          [default: [::]:443]
          [possible values: a, b]";
    let expected = [Item {
        name: "--listen ADDR".into(),
        text: "Where to listen. Default: [::]:443. Values: a, b.".into(),
    }];
    assert_eq!(flags(beside), expected);
    assert_eq!(flags(below), expected);
}
