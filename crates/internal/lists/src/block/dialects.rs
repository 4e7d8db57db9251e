//! What one line of a list means, in the dialects that lists are published in: hosts files, plain
//! names, AdGuard's DNS filtering syntax, dnscrypt-proxy's patterns, Pi-hole's regular expressions,
//! and dnsmasq's `address`, `server` and `local` options.

use std::borrow::Cow;
use std::net::IpAddr;

use super::patterns;
use crate::host::ascii_name;
use crate::lines::words;

const COSMETIC_MARKS: [&str; 6] = ["##", "#@#", "#?#", "#$#", "#%#", "$$"];
/// Hosts files that serve as block lists begin with the machine's own names.
const OWN_NAMES: [&str; 2] = ["localhost.localdomain", "localhost6.localdomain6"];

pub(super) const UNKNOWN: &str =
    "skipped, since it is no DNS rule; write `name`, `*.name`, `||name^` or `0.0.0.0 name`";
pub(super) const BAD_NAME: &str = "a word that is no host name is skipped";
const BROWSER: &str = "skipped, since it is for a path or a part of a page, which DNS does not see";
const MODIFIER: &str = "skipped, since its modifier after `$` or `;` is not supported";
const ADDRESS_RULE: &str = "skipped, since only names can be blocked, not addresses";
const FORWARDS: &str = "skipped, since it sends the name to a server; give that to --forward";
const ANSWERS: &str = "skipped, since it gives the name an address; put that in a file for --hosts";
const REAL_ADDRESS: &str =
    "the address is ignored and the name is listed; to answer with it, give the file to --hosts";

/// Which names a rule's text matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Name,
    /// The name and all below it.
    Subtree,
    /// Only those below it.
    Below,
    /// Any name that ends so, even in the middle of a label.
    Ending,
}

impl Reach {
    /// The rule in AdGuard's syntax.
    pub(super) fn around(self, name: &str) -> String {
        match self {
            Self::Name => name.into(),
            Self::Subtree => format!("||{name}^"),
            Self::Below => format!("||*.{name}^"),
            Self::Ending => format!("{name}^"),
        }
    }
}

/// What a rule does. Of the rules that match a name, the latest here wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Effect {
    #[default]
    Block,
    /// dnsmasq's exception, which gives way to a block of a longer name.
    Lift,
    /// AdGuard's `@@`.
    Except,
    ImportantBlock,
    ImportantExcept,
    /// Any rule of an allow list.
    Allow,
}

#[derive(Default)]
pub(super) struct Line<'a> {
    /// In ASCII, with no final dot.
    pub(super) names: Vec<(Cow<'a, str>, Reach)>,
    /// A rule that is no name: as it was written, and as a regular expression.
    pub(super) pattern: Option<(&'a str, String)>,
    pub(super) effect: Effect,
    /// AdGuard's `$badfilter`: the line takes back the rule that it repeats.
    pub(super) retracts: bool,
    /// What the user should know about it.
    pub(super) remark: Option<&'static str>,
}

/// The error says why the line is skipped.
type Parsed<'a> = Result<Line<'a>, &'static str>;

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Self {
        parse(line.trim()).unwrap_or_else(|reason| Self {
            remark: Some(reason),
            ..Self::default()
        })
    }

    fn with_pattern(self, written: &'a str, expression: String) -> Self {
        let pattern = Some((written, expression));
        Self { pattern, ..self }
    }

    fn add(&mut self, name: &'a str, reach: Reach) {
        match host_name(name) {
            Ok(name) => self.names.push((name, reach)),
            Err(reason) => self.remark = Some(reason),
        }
    }
}

fn parse(line: &str) -> Parsed<'_> {
    let is_heading = line.starts_with('[') && line.ends_with(']');
    if is_heading || line.starts_with(['#', '!', ';']) || line.starts_with("//") {
        return Ok(Line::default());
    }
    // A spreadsheet's quotes and empty cells are no part of a rule.
    let bare = line.trim_matches(['"', ',', ';']).trim_start();
    if let Some((option, value)) = bare.trim_start_matches('-').split_once('=')
        && let option @ ("address" | "server" | "local") = option.trim_end()
    {
        return dnsmasq(option, value);
    }
    // In `example.com##.banner` the sign is no comment: that rule hides a part of a page.
    let first = bare.split_whitespace().next().unwrap_or_default();
    if first.starts_with(['#', '!']) {
        return Ok(Line::default());
    }
    if first.contains(['#', '$']) && COSMETIC_MARKS.iter().any(|mark| first.contains(mark)) {
        return Err(BROWSER);
    }
    if is_bare_expression(first) {
        return match first.contains(';') {
            true => Err(MODIFIER),
            false => Ok(Line::default().with_pattern(first, first.into())),
        };
    }
    if first.contains('$') || first.starts_with('/') {
        return adguard(first);
    }
    let mut words = words(line).peekable();
    let Some(first) = words.next() else {
        return Ok(Line::default());
    };
    match (address(first), words.peek()) {
        (Some(address), Some(_)) => Ok(hosts(address, words)),
        (None, None) => dnscrypt(first).unwrap_or_else(|| adguard(first)),
        (Some(_), None) => Err(ADDRESS_RULE),
        (None, Some(_)) => Err(UNKNOWN),
    }
}

fn hosts<'a>(to: IpAddr, names: impl Iterator<Item = &'a str>) -> Line<'a> {
    let mut line = Line::default();
    names
        .filter(|name| name.contains('.') && address(name).is_none() && !OWN_NAMES.contains(name))
        .for_each(|name| line.add(name, Reach::Name));
    if !line.names.is_empty() && !leads_nowhere(to) {
        line.remark = Some(REAL_ADDRESS);
    }
    line
}

/// Pi-hole's lists of regular expressions put no slashes around them.
fn is_bare_expression(word: &str) -> bool {
    let has_marks = word.starts_with('^') || word.ends_with('$') || word.contains(r"\.");
    !word.starts_with(['|', '@', '/']) && (has_marks || word.contains("(^"))
}

/// `=name`, or a shell's pattern such as `ads.*` that must fit the whole name.
fn dnscrypt(rule: &str) -> Option<Parsed<'_>> {
    let mut line = Line::default();
    if let Some(name) = rule.strip_prefix('=') {
        line.add(name, Reach::Name);
        return Some(Ok(line));
    }
    let rest = rule.strip_prefix("*.").unwrap_or(rule);
    let is_pattern = rest.contains(['*', '?', '[']) && !rule.contains(['|', '^', '@', '/', ':']);
    // A row of stars is an ornament, and a question is prose.
    let is_prose = !rule.contains(char::is_alphanumeric) || !rule.contains(['*', '.']);
    is_pattern.then(|| match patterns::from_shell(rule).filter(|_| !is_prose) {
        Some(expression) => Ok(line.with_pattern(rule, expression)),
        None => Err(UNKNOWN),
    })
}

/// `[@@]pattern[$modifiers]`, of which a plain name and `*.name` are the simplest.
fn adguard(written: &str) -> Parsed<'_> {
    let (mut line, mut is_important) = (Line::default(), false);
    let rule = written.strip_prefix("@@").unwrap_or(written);
    let (pattern, modifiers) = match rule.rsplit_once('$') {
        Some(parts) if !(rule.starts_with('/') && rule.ends_with('/')) => parts,
        _ => (rule, ""),
    };
    for modifier in modifiers.split_terminator(',') {
        match modifier {
            "badfilter" => line.retracts = true,
            "important" => is_important = true,
            _ => return Err(MODIFIER),
        }
    }
    line.effect = match (rule == written, is_important) {
        (true, false) => Effect::Block,
        (true, true) => Effect::ImportantBlock,
        (false, false) => Effect::Except,
        (false, true) => Effect::ImportantExcept,
    };
    let after_slash = pattern.strip_prefix('/');
    if let Some(expression) = after_slash.and_then(|it| it.strip_suffix('/')) {
        return match expression {
            "" => Err(UNKNOWN),
            _ => Ok(line.with_pattern(written, expression.into())),
        };
    }
    let open = pattern.trim_end_matches(['^', '|']);
    let is_closed = open.len() < pattern.len();
    let after = |marks: &[&str]| marks.iter().find_map(|mark| open.strip_prefix(mark));
    let (name, reach) = if let Some(name) = after(&["||*.", "|*.", "://*."]) {
        (name, Reach::Below)
    } else if let Some(name) = after(&["||"]) {
        (name, Reach::Subtree)
    } else if let Some(name) = after(&["://", "|http://", "http://", "|"]) {
        (name, Reach::Name)
    } else if let Some(name) = after(&["*.", "."]) {
        match is_closed {
            true => (name, Reach::Below),
            // Lists of plain names write a whole domain so.
            false => (name, Reach::Subtree),
        }
    } else if is_closed {
        (open.trim_start_matches('*'), Reach::Ending)
    } else if open.contains(['.', '*']) {
        (open, Reach::Name)
    } else {
        return Err(UNKNOWN);
    };
    // `||ads.` and `|ads` match every name that begins so, and are not the top-level domain.
    let is_prefix =
        !is_closed && open.starts_with(['|', ':']) && (name.ends_with('.') || !name.contains('.'));
    // `.ad.` matches such a label anywhere.
    let label = name.strip_suffix('.');
    let is_infix = open.starts_with('.') && label.is_some_and(|label| !label.contains('.'));
    // `/ads.` is meant for the URL, where it follows the scheme.
    let is_after_scheme = open.starts_with('/') && open.ends_with('.');
    if is_prefix || is_infix || is_after_scheme || name.contains('*') {
        let expression = patterns::from_adguard(pattern).ok_or(BROWSER)?;
        return Ok(line.with_pattern(written, expression));
    }
    line.names.push((host_name(name)?, reach));
    Ok(line)
}

/// `/name/[name/…]target`
fn dnsmasq<'a>(option: &str, value: &'a str) -> Parsed<'a> {
    let value = value.split_whitespace().next().unwrap_or_default();
    let rest = value.trim_matches('"').strip_prefix('/').ok_or(UNKNOWN)?;
    let (names, target) = rest.rsplit_once('/').ok_or(UNKNOWN)?;
    let effect = match (option, target) {
        (_, "") | ("address", "#") => Effect::Block,
        ("address", _) if address(target).is_some_and(leads_nowhere) => Effect::Block,
        ("address", _) => return Err(ANSWERS),
        (_, "#") => Effect::Lift,
        _ if address(target).is_some_and(|server| server.is_unspecified()) => Effect::Block,
        _ => return Err(FORWARDS),
    };
    let mut line = Line {
        effect,
        ..Line::default()
    };
    for name in names.split('/') {
        match (name.strip_prefix("*."), name.strip_prefix('*')) {
            (Some(name), _) => line.add(name, Reach::Below),
            (_, Some(ending)) => line.add(ending, Reach::Ending),
            _ => line.add(name.trim_start_matches('.'), Reach::Subtree),
        }
    }
    Ok(line)
}

fn address(word: &str) -> Option<IpAddr> {
    word.split('%').next()?.parse().ok()
}

/// Whether a name with this address is as good as blocked.
fn leads_nowhere(address: IpAddr) -> bool {
    address.is_unspecified() || address.is_loopback()
}

fn host_name(text: &str) -> Result<Cow<'_, str>, &'static str> {
    if address(text).is_some() {
        return Err(ADDRESS_RULE);
    }
    ascii_name(text).ok_or_else(|| {
        let is_mark = |it: &char| it.is_ascii() && !it.is_alphanumeric() && !"-_.".contains(*it);
        match text.chars().find(is_mark) {
            Some('/' | ':' | '?' | '^') => BROWSER,
            _ => BAD_NAME,
        }
    })
}
