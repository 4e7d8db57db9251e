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

/// Patterns as they are read, each with a `T` that says what it is for.
pub(super) struct Draft<T>(Vec<(String, T)>);

pub(super) struct Patterns<T> {
    set: RegexSet,
    rules: Vec<T>,
}

impl<T> Draft<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    /// The error says why the pattern is skipped.
    pub(super) fn add(&mut self, expression: String, rule: T) -> Result<(), &'static str> {
        if self.0.len() == MAX_PATTERNS {
            return Err(TOO_MANY);
        }
        let is_plain = expression.len() <= MAX_PATTERN_BYTES
            && expression.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_plain || compile([&expression], MAX_COMPILED_BYTES.0).is_err() {
            return Err(BROKEN);
        }
        self.0.push((expression, rule));
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Patterns<T>> {
        let (expressions, rules): (Vec<_>, _) = self.0.into_iter().unzip();
        let set = compile(&expressions, MAX_COMPILED_BYTES.1)
            .context("its patterns are too large together; split the list")?;
        Ok(Patterns { set, rules })
    }
}

impl<T> Patterns<T> {
    pub(super) fn len(&self) -> usize {
        self.rules.len()
    }

    pub(super) fn matching(&self, name: &[u8]) -> impl Iterator<Item = &T> {
        // Nearly no name matches, and that is far quicker to find out than which pattern does.
        let matches = self.set.is_match(name).then(|| self.set.matches(name));
        (matches.into_iter().flatten()).map(|index| &self.rules[index])
    }
}

fn compile<'a>(
    expressions: impl IntoIterator<Item = &'a String>,
    limit: usize,
) -> Result<RegexSet, regex::Error> {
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
    end.trim_matches(['^', '|', '*'])
        .is_empty()
        .then_some(expression)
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
