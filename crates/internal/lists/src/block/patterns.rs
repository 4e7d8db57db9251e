//! Rules that are no names. Each becomes a regular expression, and a list's are matched as one set,
//! in time that is linear in the name.

use anyhow::{Context, Result};
use regex::bytes::{RegexSet, RegexSetBuilder};

/// In one list. Several times what the lists for DNS have.
const MAX_PATTERNS: usize = 4096;
const MAX_PATTERN_BYTES: usize = 1024;
/// Compiled: one alone, and all of a list's.
const MAX_COMPILED_BYTES: (usize, usize) = (128 << 10, 16 << 20);

const TOO_MANY: &str = "skipped, since a list may have only 4,096 patterns";
const BROKEN: &str =
    "skipped, since its regular expression is broken or too large, or looks ahead or back";

/// Says why a list that has so many `earlier` patterns skips this one, if it does.
pub(super) fn check(expression: &str, earlier: usize) -> Result<(), &'static str> {
    if earlier == MAX_PATTERNS {
        return Err(TOO_MANY);
    }
    let is_sound = expression.len() <= MAX_PATTERN_BYTES
        && expression.bytes().all(|byte| byte.is_ascii_graphic())
        && compile(&[expression], MAX_COMPILED_BYTES.0).is_ok();
    is_sound.then_some(()).ok_or(BROKEN)
}

pub(super) fn set(expressions: &[String]) -> Result<RegexSet> {
    compile(expressions, MAX_COMPILED_BYTES.1)
        .context("its patterns are too large together; split the list")
}

fn compile(expressions: &[impl AsRef<str>], limit: usize) -> Result<RegexSet, regex::Error> {
    RegexSetBuilder::new(expressions)
        .unicode(false)
        .case_insensitive(true)
        .size_limit(limit)
        .build()
}

/// AdGuard's pattern, which matches anywhere unless a mark ties it down. `None` if it is for more
/// than a host name.
pub(super) fn from_adguard(pattern: &str) -> Option<String> {
    let marks = ["||", "|http://", "http://", "://", "|", "/"];
    let mark = marks.into_iter().find(|mark| pattern.starts_with(mark));
    let mut expression = String::from(match mark {
        Some("||") => r"(?:^|\.)",
        Some(_) => "^",
        None => "",
    });
    let rest = &pattern[mark.map_or(0, str::len)..];
    // In a host name, only its end is a separator.
    let (open, end) = rest.split_at(rest.find(['^', '|']).unwrap_or(rest.len()));
    (open.chars()).try_for_each(|character| push_wildcard(&mut expression, character))?;
    expression.extend((!end.is_empty()).then_some('$'));
    let is_all = end.trim_matches(['^', '|', '*']).is_empty();
    is_all.then_some(expression)
}

/// A shell's pattern, with `*`, `?` and `[…]`. `None` if it is for anything but a host name.
pub(super) fn from_shell(pattern: &str) -> Option<String> {
    let mut expression = String::from("^");
    for character in pattern.trim_end_matches('.').chars() {
        match character {
            '?' => expression.push('.'),
            '[' | ']' => expression.push(character),
            _ => push_wildcard(&mut expression, character)?,
        }
    }
    Some(expression + "$")
}

fn push_wildcard(expression: &mut String, character: char) -> Option<()> {
    match character {
        '*' => expression.push_str(".*"),
        '.' => expression.push_str(r"\."),
        '0'..='9' | 'a'..='z' | 'A'..='Z' | '-' | '_' => expression.push(character),
        _ => return None,
    }
    Some(())
}
