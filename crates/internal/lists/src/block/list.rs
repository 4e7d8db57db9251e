//! One list, read into a table of hashes and a set of patterns.

use std::fmt::Display;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::{Read, Seek};
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use hickory_proto::rr::Name;
use pdns_daemon::text::bounded;
use pdns_dns::text::parse_name;
use regex::bytes::RegexSet;
use serde::{Deserialize, Serialize};

use super::dialects::{BAD_NAME, Effect, Line, Reach, UNKNOWN};
use super::patterns;
use crate::kept::Format;
use crate::lines::{MAX_FILE_BYTES, each_line};
use crate::remarks::Remarks;

/// In all lists together. They take 208 MB.
pub(super) const MAX_RULES: usize = 16_000_000;
/// They have nothing in common, so only a list that blocks everything blocks them all.
const UNRELATED: [&str; 3] = ["qzjxv.com", "k7w-p.ufb.org", "m.t0dg.net"];

/// One key for all lists, so that a name is hashed once and a rule can take back another list's.
static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// What the user gave a list for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// `--block`
    Block,
    /// `--allow`
    Allow,
}

/// A rule in 13 bytes, so that a million fit in 13 MB. Its name is a keyed hash: with a million
/// rules, a lookup matches one by chance less than once in 10¹¹.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed)]
pub(super) struct Rule {
    hash: u64,
    pub(super) effect: Effect,
    pub(super) line: u32,
}

pub(super) struct List {
    names: Vec<Rule>,
    /// Each with its text, in the order of `expressions`.
    patterns: Vec<(Rule, Box<str>)>,
    expressions: RegexSet,
    /// The rules that `$badfilter` takes back.
    retracted: Vec<(u64, Effect)>,
    has_endings: bool,
    pub(super) remarks: Remarks,
}

/// A name, with the hash of every rule that could match it.
pub(super) struct Probe {
    text: Vec<u8>,
    endings: Vec<(u64, Reach, usize)>,
}

/// A rule that matches a name.
pub(super) struct Match<'a> {
    pub(super) rule: Rule,
    /// How much of the name it spells out.
    pub(super) length: usize,
    form: Form<'a>,
}

enum Form<'a> {
    Name(Reach, &'a [u8]),
    Pattern(&'a str),
}

impl List {
    /// Takes at most `room` rules. An error begins with its line, if it has one.
    pub(super) fn read(source: impl Read, role: Role, room: usize) -> Result<Self> {
        let (mut names, mut patterns, mut retracted) = (Vec::new(), Vec::new(), Vec::new());
        let (mut expressions, mut remarks, mut has_endings) =
            (Vec::new(), Remarks::default(), false);
        each_line(source, |text, line| {
            let mut parsed = Line::parse(text);
            let effect = match role {
                Role::Block => parsed.effect,
                Role::Allow => Effect::Allow,
            };
            let rule = |hash| Rule { hash, effect, line };
            for (name, reach) in parsed.names {
                let mut hasher = KEY.build_hasher();
                (name.bytes().rev()).for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
                has_endings |= reach == Reach::Ending;
                match parsed.retracts {
                    true => retracted.push((seal(hasher, reach), effect)),
                    false => names.push(rule(seal(hasher, reach))),
                }
            }
            if let Some((written, expression)) = parsed.pattern {
                let hash = KEY.hash_one(&expression);
                if parsed.retracts {
                    retracted.push((hash, effect));
                } else if let Err(reason) = patterns::check(&expression, patterns.len()) {
                    parsed.remark = Some(reason);
                } else {
                    expressions.push(expression);
                    patterns.push((rule(hash), written.into()));
                }
            }
            parsed.remark.inspect(|remark| remarks.add(line, remark));
            ensure!(
                names.len() + retracted.len() <= room,
                "the lists exceed the limit of {MAX_RULES} rules; drop one"
            );
            Ok(())
        })?;
        names.sort_unstable();
        names.dedup_by_key(|rule| (rule.hash, rule.effect));
        retracted.sort_unstable();
        let list = Self {
            names,
            patterns,
            expressions: patterns::set(&expressions)?,
            retracted,
            has_endings,
            remarks,
        };
        if let (0, Some((line, remark))) = (list.len(), list.remarks.lines().first()) {
            bail!("line {line}: {remark}. There is no rule in it; unpack it if it is packed");
        }
        Ok(list)
    }

    pub(super) fn retracts(&self, rule: Rule) -> bool {
        let key = (rule.hash, rule.effect);
        self.retracted.binary_search(&key).is_ok()
    }

    pub(super) fn matching<'a>(&'a self, probe: &'a Probe) -> impl Iterator<Item = Match<'a>> {
        let endings = probe.endings.iter();
        let endings = endings.filter(|(_, reach, _)| self.has_endings || *reach != Reach::Ending);
        let names = endings.flat_map(move |&(hash, reach, length)| {
            let first = self.names.partition_point(|rule| rule.hash < hash);
            let rules = self.names[first..].iter();
            let rules = rules.take_while(move |rule| rule.hash == hash);
            rules.map(move |&rule| Match {
                rule,
                length: length + usize::from(reach == Reach::Below),
                form: Form::Name(reach, &probe.text[probe.text.len() - length..]),
            })
        });
        // Nearly no name matches, and that is far quicker to find out than which pattern does.
        let set = Some(&self.expressions).filter(|set| set.is_match(&probe.text));
        let places = set.into_iter().flat_map(|set| set.matches(&probe.text));
        names.chain(places.map(|place| Match {
            rule: self.patterns[place].0,
            length: 0,
            form: Form::Pattern(&self.patterns[place].1),
        }))
    }
}

impl Format for List {
    /// Its role, and the room for rules.
    type Options = (Role, usize);
    const COPY: &str = "list";
    const MAX_DOWNLOAD_BYTES: u64 = 128 << 20;

    fn parse(mut file: impl Read + Seek, (role, room): Self::Options) -> Result<Self> {
        file.rewind()?;
        Self::read(bounded(file, MAX_FILE_BYTES), role, room)
    }

    fn len(&self) -> usize {
        self.names.len() + self.patterns.len() + self.retracted.len()
    }

    fn vet(&self) -> Result<usize> {
        // These lines look like no rule of any program.
        let prose = self.remarks.count(|it| [UNKNOWN, BAD_NAME].contains(&it));
        ensure!(self.len() > 0, "it is empty");
        ensure!(prose <= self.len(), "most of its lines are no rules");
        let matches =
            |name| parse_name(name).is_ok_and(|it| self.matching(&Probe::new(&it)).count() > 0);
        ensure!(!UNRELATED.into_iter().all(matches), "it matches every name");
        Ok(if prose * 10 >= self.len() { 1 } else { 100 })
    }

    fn report(&self, source: &dyn Display) {
        self.remarks.log(source);
    }
}

impl Probe {
    /// Names are hashed from their end, so one pass gives the hash of every ending.
    pub(super) fn new(name: &Name) -> Self {
        // A dot inside a label parts nothing.
        let plain = |&byte: &u8| match byte {
            b'.' => 0,
            _ => byte.to_ascii_lowercase(),
        };
        let labels = Vec::from_iter(name.iter().map(|it| Vec::from_iter(it.iter().map(plain))));
        let (text, mut hasher, mut endings) = (labels.join(&b'.'), KEY.build_hasher(), Vec::new());
        for (start, &byte) in text.iter().enumerate().rev() {
            hasher.write_u8(byte);
            let reaches: &[Reach] = match text[..start].last() {
                None => &[Reach::Ending, Reach::Subtree, Reach::Name],
                Some(b'.') => &[Reach::Ending, Reach::Subtree, Reach::Below],
                Some(_) => &[Reach::Ending],
            };
            let ending = |&reach| (seal(hasher.clone(), reach), reach, text.len() - start);
            endings.extend(reaches.iter().map(ending));
        }
        Self { text, endings }
    }
}

impl Match<'_> {
    /// A pattern as it was written; a name in AdGuard's syntax, since only its hash is kept.
    pub(super) fn text(&self) -> String {
        match self.form {
            Form::Pattern(written) => written.into(),
            Form::Name(reach, name) if self.rule.effect == Effect::ImportantBlock => {
                reach.around(&String::from_utf8_lossy(name)) + "$important"
            }
            Form::Name(reach, name) => reach.around(&String::from_utf8_lossy(name)),
        }
    }
}

fn seal(mut hasher: impl Hasher, reach: Reach) -> u64 {
    hasher.write_u8(reach as u8);
    hasher.finish()
}
