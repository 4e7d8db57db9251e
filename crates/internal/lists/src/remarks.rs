//! Tells the user which lines of a file do not do what they seem to.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

/// For each kind of remark, so that a list for browsers does not fill the log.
const MAX_SHOWN: usize = 10;

/// What there is to say about the lines of one file.
#[derive(Default)]
pub struct Remarks {
    /// The first lines that each remark applies to, and how many there are in all.
    kinds: BTreeMap<&'static str, (Vec<u32>, usize)>,
}

impl Remarks {
    /// A line counts once for each kind of remark.
    pub fn add(&mut self, line: u32, remark: &'static str) {
        let (shown, count) = self.kinds.entry(remark).or_default();
        if shown.last() != Some(&line) {
            *count += 1;
            shown.extend((shown.len() < MAX_SHOWN).then_some(line));
        }
    }

    /// The lines that are shown, in order, each with its remark.
    pub fn lines(&self) -> Vec<(u32, &'static str)> {
        let kinds = self.kinds.iter();
        let lines =
            kinds.flat_map(|(&remark, (shown, _))| shown.iter().map(move |&it| (it, remark)));
        lines.sorted_unstable().collect()
    }

    /// How many lines have a remark that is `wanted`.
    pub(crate) fn count(&self, wanted: impl Fn(&str) -> bool) -> usize {
        let kinds = self.kinds.iter().filter(|(remark, _)| wanted(remark));
        kinds.map(|(_, (_, count))| count).sum()
    }

    /// How many lines are not in force, in whole or in part.
    pub(crate) fn skipped(&self) -> usize {
        self.count(|remark| remark.contains("skipped"))
    }

    /// Warns of each, in the file at `path`.
    pub fn log(&self, path: &dyn Display) {
        for (line, remark) in self.lines() {
            tracing::warn!("{path}, line {line}: {remark}");
        }
        for (remark, (shown, count)) in &self.kinds {
            if let more @ 1.. = count - shown.len() {
                tracing::warn!("{path}, {more} more lines: {remark}");
            }
        }
    }
}
