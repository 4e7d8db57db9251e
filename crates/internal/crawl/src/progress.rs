//! The sites that a crawl has finished, in a file that is named for its list.
//!
//! The first line is `pdns-crawl 1`. Each other is a site and then its hosts, with spaces between.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use data_encoding::HEXLOWER;
use pdns_daemon::{StateDir, text};
use ring::digest::{SHA256, digest};

use pdns_lists::requested_host;

const HEADER: &str = "pdns-crawl 1\n";
/// A million sites with a hundred hosts each.
const MAX_BYTES: u64 = 4 << 30;

type Finished = HashMap<String, Vec<String>>;

/// The finished sites of one list.
pub struct Progress {
    path: PathBuf,
    /// Locked, and open for appending.
    file: File,
    finished: Finished,
}

impl Progress {
    /// What an earlier crawl of just these `sites` left, if there was one.
    pub fn open(state: &StateDir, sites: &[String]) -> Result<Self> {
        let list = digest(&SHA256, sites.join("\n").as_bytes());
        let path = state.file(&format!("crawl-{}", HEXLOWER.encode(&list.as_ref()[..8])));
        let open = || {
            let mut options = File::options();
            let mut file = options.append(true).create(true).mode(0o600).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    bail!("another crawl of this list is running; let it finish")
                }
                locked => locked?,
            }
            let (finished, whole) = parse(&text::read_bytes(&path, MAX_BYTES)?)?;
            file.set_len(whole as u64)?;
            if whole == 0 {
                file.write_all(HEADER.as_bytes())?;
            }
            Ok((file, finished))
        };
        let (file, finished) = open().with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Self {
            path,
            file,
            finished,
        })
    }

    /// Empty unless `site` is finished.
    pub(crate) fn hosts(&self, site: &str) -> &[String] {
        self.finished.get(site).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn record(&mut self, site: &str, hosts: Vec<String>) -> Result<()> {
        let line = format!("{site} {}\n", hosts.join(" "));
        let written = self.file.write_all(line.as_bytes());
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.finished.insert(site.into(), hosts);
        Ok(())
    }

    /// Lets the next crawl of the list start afresh.
    pub fn remove(self) -> Result<()> {
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }
}

/// The finished sites, and the length of the whole lines. A torn or damaged line's site is left out.
pub(crate) fn parse(bytes: &[u8]) -> Result<(Finished, usize)> {
    let last = bytes.iter().rposition(|&byte| byte == b'\n');
    let whole = last.map_or(0, |last| last + 1);
    ensure!(
        whole == 0 || bytes.starts_with(HEADER.as_bytes()),
        "line 1 is not {:?}, so it is damaged or from a later version; remove it to start afresh",
        HEADER.trim_end()
    );
    let checked = |host| requested_host(&format!("https://{host}/")).filter(|read| read == host);
    let text = String::from_utf8_lossy(&bytes[..whole]);
    let sites = text.lines().skip(1).filter_map(|line| {
        let (site, hosts) = line.split_once(' ')?;
        let hosts: Option<_> = hosts.split(' ').map(checked).collect();
        Some((site.to_owned(), hosts?))
    });
    Ok((sites.collect(), whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup() -> (tempfile::TempDir, StateDir, [String; 2]) {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::open(folder.path().into()).unwrap();
        (folder, state, ["a.example".into(), "b.example".into()])
    }

    #[test]
    fn a_file_torn_anywhere_keeps_its_whole_lines_and_takes_more() {
        let (_folder, state, sites) = setup();
        let path = Progress::open(&state, &sites).unwrap().path;
        let first = "pdns-crawl 1\na.example a.example cdn.example\n";
        let text = format!("{first}b.example b.example");
        for end in 0..=text.len() {
            fs::write(&path, &text[..end]).unwrap();
            let mut progress = Progress::open(&state, &sites).unwrap();
            assert!(progress.hosts("b.example").is_empty());
            let hosts = vec!["new.example".into()];
            progress.record("b.example", hosts).unwrap();
            drop(progress);

            let progress = Progress::open(&state, &sites).unwrap();
            assert_eq!(progress.hosts("b.example"), ["new.example"]);
            let kept = if end < first.len() { 0 } else { 2 };
            assert_eq!(progress.hosts("a.example").len(), kept);
        }
    }

    #[test]
    fn a_damaged_line_costs_only_its_site() {
        let file = b"pdns-crawl 1\na.example a.exa\0\xffmple\nb.example b.example\n";
        assert_eq!(Vec::from_iter(parse(file).unwrap().0.keys()), ["b.example"]);
    }

    #[test]
    fn a_file_serves_one_list_and_one_crawl_at_a_time() {
        let (_folder, state, sites) = setup();
        let mut progress = Progress::open(&state, &sites).unwrap();
        progress.record("a.example", sites.to_vec()).unwrap();
        let other = Progress::open(&state, &sites[..1]).unwrap();
        assert!(other.hosts("a.example").is_empty());
        let error = Progress::open(&state, &sites).err().unwrap();
        assert!(format!("{error:#}").contains("another crawl"));
    }

    #[test]
    fn a_later_version_is_refused_and_left_as_it_is() {
        let (_folder, state, sites) = setup();
        let path = Progress::open(&state, &sites).unwrap().path;
        fs::write(&path, "pdns-crawl 2\nmore").unwrap();
        let error = Progress::open(&state, &sites).err().unwrap();
        assert!(format!("{error:#}").contains("later version"));
        assert_eq!(fs::read(&path).unwrap(), b"pdns-crawl 2\nmore");
    }
}
