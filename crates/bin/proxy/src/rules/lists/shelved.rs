//! A list as it stands: the last one that was good, and any trouble since.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use pdns_daemon::text;
use pdns_lists::download::Source;

use super::list::{List, Role};
use crate::rules::words::MAX_FILE_BYTES;

#[derive(Clone, Default)]
pub(crate) struct Shelved {
    /// The last good one, and when it was written or downloaded.
    pub(super) good: Option<(Arc<List>, SystemTime)>,
    /// Why there is no newer one.
    pub(super) trouble: Option<String>,
}

impl Shelved {
    /// What is in force after an attempt to get a newer list.
    pub(super) fn after(self, attempt: Result<(List, SystemTime)>, source: &Source) -> Self {
        match attempt {
            Ok((list, time)) => {
                list.remarks.log(source);
                let good = Some((Arc::new(list), time));
                Self {
                    good,
                    trouble: None,
                }
            }
            Err(error) => {
                let trouble = Some(format!("{error:#}"));
                Self { trouble, ..self }
            }
        }
    }

    /// Whether both have the very same rules.
    pub(crate) fn has_rules_of(&self, other: &Self) -> bool {
        let address = |it: &Self| it.good.as_ref().map(|(list, _)| Arc::as_ptr(list));
        address(self) == address(other)
    }

    pub(super) fn len(&self) -> usize {
        self.good.as_ref().map_or(0, |(list, _)| list.len())
    }

    /// `None` also if the clock has been set back since.
    pub(super) fn age(&self, now: SystemTime) -> Option<Duration> {
        now.duration_since(self.good.as_ref()?.1).ok()
    }
}

pub(super) fn read_file(path: &Path, role: Role, room: usize) -> Result<(List, SystemTime)> {
    let shown = path.display();
    let file = text::open(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {shown}"))?;
    let written = path.metadata()?.modified()?;
    let list = List::read(file, role, room).map_err(|error| anyhow!("{shown}, {error:#}"))?;
    Ok((list, written))
}
