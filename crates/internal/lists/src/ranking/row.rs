//! Finds the name and the number in one row of a table.

use std::collections::BTreeMap;
use std::io::{Cursor, SeekFrom};

use super::order::Style;
use crate::host::host;

/// Headings in order of preference, in lower case and with letters alone.
const NAME_HEADINGS: [&str; 11] = [
    "domain",
    "domainname",
    "origin",
    "hostname",
    "host",
    "fqdn",
    "url",
    "website",
    "site",
    "domains",
    "name",
];
/// What a spreadsheet leaves in place of a rank. Such a row is no comment.
const SPREADSHEET_ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NAME?"];
const RANK_HEADINGS: [&str; 3] = ["globalrank", "rank", "position"];
const SCORE_HEADINGS: [&str; 12] = [
    "score",
    "popularity",
    "count",
    "hits",
    "queries",
    "requests",
    "visits",
    "views",
    "pages",
    "frequency",
    "weight",
    "share",
];

/// Where a header says that the name and the number are.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    name: usize,
    number: Option<(usize, Style)>,
    separator: char,
}

impl Columns {
    pub(super) fn of(line: &str, splitter: &mut Splitter) -> Option<Self> {
        let separator = separator(line);
        let letters = |field: &str| field.to_ascii_lowercase().replace([' ', '_', '-'], "");
        let headings: Vec<_> = splitter.split(line, separator).map(letters).collect();
        // In "7,name" or "site,example.com" the word is data.
        let is_data = |heading: &String| heading.contains('.') || heading.parse::<u32>().is_ok();
        if headings.iter().any(is_data) {
            return None;
        }
        let column = |wanted: &&str| headings.iter().position(|heading| heading == wanted);
        let find = |wanted: &[&str]| wanted.iter().find_map(column);
        let rank = find(&RANK_HEADINGS).map(|column| (column, Style::Rank));
        Some(Self {
            name: find(&NAME_HEADINGS)?,
            number: rank.or_else(|| Some((find(&SCORE_HEADINGS)?, Style::Score))),
            separator,
        })
    }
}

/// A comment, a spreadsheet's note of its separator, or a row of empty cells.
pub(super) fn is_blank(line: &str) -> bool {
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || ",;|\"".contains(c));
    let is_error = |error: &&str| line.starts_with(error);
    let is_comment = line.starts_with('#') && !SPREADSHEET_ERRORS.iter().any(is_error);
    line.is_empty() || is_comment || line.starts_with("//") || line.starts_with("sep=")
}

fn separator(line: &str) -> char {
    let mut quoted = false;
    let bare = |&(_, c): &(usize, char)| {
        quoted ^= c == '"';
        !quoted && matches!(c, ',' | ';' | '\t' | '|')
    };
    let mut marks = line.char_indices().filter(bare);
    match (marks.next(), marks.next()) {
        // In `0,9;name` the comma is part of a number.
        (Some((_, ',')), Some((end, mark))) if number(&line[..end]).is_some() => mark,
        (first, _) => first.map_or(',', |(_, mark)| mark),
    }
}

/// A CSV reader for each separator. It sees one line at a time, so a stray quote spoils no other.
#[derive(Default)]
pub(super) struct Splitter {
    readers: BTreeMap<char, csv::Reader<Cursor<String>>>,
    cells: csv::StringRecord,
}

impl Splitter {
    fn split(&mut self, line: &str, separator: char) -> impl Iterator<Item = &str> + Clone {
        let reader = self.readers.entry(separator).or_insert_with(|| {
            let mut csv = csv::ReaderBuilder::new();
            csv.delimiter(separator as u8).flexible(true);
            csv.from_reader(Cursor::default())
        });
        // People type a space after a comma, but only a cell's first byte can open a quote.
        *reader.get_mut().get_mut() = line.replace(" \"", "\"");
        // Text in memory cannot fail to be read.
        let _ = reader.seek_raw(SeekFrom::Start(0), csv::Position::new());
        let _ = reader.read_record(&mut self.cells);
        let padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'');
        self.cells.iter().map(move |it| it.trim_matches(padding))
    }
}

/// A row's name, and its number if it has one.
pub(super) fn row(
    line: &str,
    columns: Option<Columns>,
    splitter: &mut Splitter,
) -> Option<(String, Option<(f64, Style)>)> {
    if let Some(columns) = columns {
        let cells = splitter.split(line, columns.separator);
        let cell = |index| cells.clone().nth(index);
        let numbered = |(column, style)| Some((number(cell(column)?)?, style));
        let number = columns.number.and_then(numbered);
        return Some((host(cell(columns.name)?)?, number));
    }
    let commented = line.split_once(" #").or_else(|| line.split_once("\t#"));
    let line = commented.map_or(line, |(data, _)| data);
    let cells = splitter.split(line, separator(line));
    let mut cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
    let mut style = Style::Leading;
    if let [only] = cells[..]
        && let Some((first, second)) = only.split_once(' ')
        && (number(first).is_some() || first.contains('.') && number(second.trim()).is_some())
    {
        cells = vec![first, second.trim()];
        style = match line.starts_with(' ') {
            true => Style::Aligned,
            false => Style::Other,
        };
    }
    let found = cells.iter().enumerate().find_map(|(column, cell)| {
        let style = if column == 0 { style } else { Style::Other };
        Some((number(cell)?, style))
    });
    cells.retain(|cell| number(cell).is_none());
    // Among several words, only one with a dot is surely the name.
    let is_alone = cells.len() == 1;
    let mut names = cells.iter().filter(|cell| is_alone || cell.contains('.'));
    Some((names.find_map(|cell| host(cell))?, found))
}

/// A number as a program or a spreadsheet writes it. In `1,234` and `1.234` the mark parts thousands.
fn number(text: &str) -> Option<f64> {
    const MARKS: [char; 6] = [',', '.', ' ', '\'', '\u{a0}', '\u{202f}'];
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '.')) {
        return None;
    }
    let text = text.trim_end_matches(['%', ' ']);
    let groups_by = |text: &str, mark: char| {
        let mut groups = text.split(mark);
        let first = groups.next().unwrap_or_default();
        let is_leading = (1..=3).contains(&first.len()) && !first.starts_with(['0', '-']);
        is_leading && !first.contains(MARKS) && groups.all(|group| group.len() == 3)
    };
    let plain = match text.rsplit_once([',', '.']) {
        Some((whole, fraction)) if !groups_by(text, ',') && !groups_by(text, '.') => {
            // An address has more dots, and no thousands between them.
            if whole.contains('.') && !groups_by(whole, '.') {
                return None;
            }
            format!("{}.{fraction}", whole.replace(MARKS, ""))
        }
        _ => text.replace(MARKS, ""),
    };
    plain.parse().ok().filter(|value: &f64| value.is_finite())
}
