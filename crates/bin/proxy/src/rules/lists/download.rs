//! Lists at a URL, and their copies in the state folder.

use std::io::Read;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use pdns_daemon::{StateDir, file};
use pdns_dns::text::parse_name;
use pdns_lists::download::{Downloader, Source, fingerprint, shown};
use url::Url;

use super::list::{List, Probe, Role};
use super::shelved::{Shelved, read_file};

/// A download is held in memory until it is known to be good.
const MAX_DOWNLOAD_BYTES: u64 = 128 << 20;
/// They have nothing in common, so only a list that blocks everything blocks them all.
const UNRELATED: [&str; 3] = ["qzjxv.com", "k7w-p.ufb.org", "m.t0dg.net"];

/// Where downloads are kept, if there is a state folder.
#[derive(Clone, Default)]
pub(crate) struct Copies(pub(crate) Option<StateDir>);

impl Copies {
    /// The list as the last run left it.
    pub(super) fn open(&self, url: &Url, role: Role, room: usize) -> Shelved {
        let present = |name: String| Some(self.0.as_ref()?.file(&name)).filter(|it| it.exists());
        let Some(copy) = present(copy_name(url)) else {
            return Shelved::default();
        };
        let mut shelved =
            Shelved::default().after(read_file(&copy, role, room), &Source::Url(url.clone()));
        if present(mark_name(url)).is_some() {
            shelved.trouble = Some(format!("the last download of {} failed", shown(url)));
        }
        shelved
    }

    /// Downloads the list that is to follow `earlier`, and keeps a copy if it is good. It blocks.
    pub(crate) fn download(
        &self,
        downloader: &Downloader,
        (source, role): &(Source, Role),
        earlier: Shelved,
        room: usize,
    ) -> Shelved {
        let Source::Url(url) = source else {
            return earlier;
        };
        let mut body = Vec::new();
        let mut attempt = || {
            downloader
                .open(url, MAX_DOWNLOAD_BYTES)?
                .read_to_end(&mut body)?;
            let list = List::read(&body[..], *role, room)?;
            vet(&list, earlier.len(), &copy_name(url))?;
            anyhow::Ok((list, SystemTime::now()))
        };
        let attempt = attempt().with_context(|| format!("cannot get {source}"));
        let kept = self.keep(url, attempt.is_ok().then_some(&body));
        let mut shelved = earlier.after(attempt, source);
        // As trouble it is tried again, and shown: a restart would bring the older list back.
        shelved.trouble = shelved.trouble.or(kept.err().map(|it| format!("{it:#}")));
        shelved
    }

    /// Keeps a good download, or else a mark that makes the next run try again at once.
    fn keep(&self, url: &Url, body: Option<&[u8]>) -> Result<()> {
        match (&self.0, body) {
            (None, _) => Ok(()),
            (Some(state), None) => state.write(&mark_name(url), b""),
            (Some(state), Some(body)) => {
                state.write(&copy_name(url), body)?;
                Ok(file::remove(&state.file(&mark_name(url)))?)
            }
        }
    }
}

/// Refuses what looks like a message from the host. Lines of one may well pass for rules.
pub(super) fn vet(list: &List, earlier: usize, copy: &str) -> Result<()> {
    let (rules, prose) = (list.len(), list.prose());
    ensure!(rules > 0, "it is empty");
    ensure!(prose <= rules, "most of its lines are no rules");
    let least = if prose * 10 >= rules {
        earlier
    } else {
        earlier / 100
    };
    ensure!(
        rules >= least,
        "it has {rules} rules where there were {earlier}, and looks like an error page; if it is right, delete {copy} in the state folder and restart"
    );
    let matches =
        |name| parse_name(name).is_ok_and(|it| list.matching(&Probe::new(&it)).count() > 0);
    ensure!(!UNRELATED.into_iter().all(matches), "it matches every name");
    Ok(())
}

fn copy_name(url: &Url) -> String {
    format!("list-{}", fingerprint(url))
}

fn mark_name(url: &Url) -> String {
    copy_name(url) + ".failed"
}
