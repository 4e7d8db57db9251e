//! Where the directory comes from, and its last good copy.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use pdns_daemon::StateDir;
use pdns_https::{Connection, Dialer, Endpoint, Trust};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::directory::{Directory, Selection};
use super::list::{self, DirectoryKey, List};

const FILES: [&str; 2] = ["relays.md", "public-resolvers.md"];
/// For both lists from one mirror, at 100 kbit/s.
const DEADLINE: Duration = Duration::from_secs(45);

/// The flags that say which directory, and which part of it.
pub(crate) struct Source {
    /// Folders, in order of preference.
    pub(crate) mirrors: Vec<Endpoint>,
    pub(crate) key: DirectoryKey,
    pub(crate) selection: Selection,
    pub(crate) trust: Trust,
    pub(crate) state: Option<StateDir>,
    /// Only the running proxy does. A command may run as root, whose files that could not read.
    pub(crate) writes_copies: bool,
}

pub(super) struct Mirrors {
    source: Source,
    dialer: Dialer,
    lists: [Option<List>; 2],
}

impl Mirrors {
    /// With the copies that the last run left, if they still pass.
    pub(super) fn new(source: Source, dialer: Dialer) -> Self {
        let kept = |file| {
            let bytes = source.state.as_ref()?.read(&copy_name(file)).ok()??;
            let list = List::verify(file, &String::from_utf8_lossy(&bytes), &source.key);
            list.inspect_err(|it| tracing::warn!("the kept copy of {file} is not used: {it}"))
                .ok()
        };
        let lists = FILES.map(kept);
        Self {
            source,
            dialer,
            lists,
        }
    }

    pub(super) fn directory(&self) -> Option<Directory> {
        let [Some(relays), Some(servers)] = &self.lists else {
            return None;
        };
        let listings = Vec::from_iter(relays.listings.iter().chain(&servers.listings));
        Some(Directory::new(&listings, &self.source.selection))
    }

    /// Takes the lists of the first mirror that has both, signed and no older than ours.
    pub(super) async fn refresh(&mut self) -> Result<()> {
        let mut failures = Vec::new();
        for mirror in self.source.mirrors.clone() {
            let fetched = timeout(DEADLINE, self.fetch(&mirror)).await;
            match fetched.unwrap_or_else(|_| Err(anyhow!("it is too slow"))) {
                Ok(()) => return Ok(()),
                Err(error) => failures.push((mirror.host().to_owned(), format!("{error:#}"))),
            }
        }
        failures.dedup_by(|later, earlier| later.1 == earlier.1);
        let told = |(host, cause)| format!("{host}: {cause}");
        let failures = Vec::from_iter(failures.into_iter().map(told));
        Err(anyhow!(failures.join("; ")))
    }

    async fn fetch(&mut self, mirror: &Endpoint) -> Result<()> {
        let source = &self.source;
        let connection = Connection::open(mirror, &source.trust, &self.dialer).await?;
        let folder = mirror.path().unwrap_or_default().trim_end_matches('/');
        let get = async |file: &str, limit| {
            let response = connection.get(&format!("{folder}/{file}"), limit).await?;
            let status = response.status();
            ensure!(status == 200, "the answer for {file} is {status}");
            Ok(String::from_utf8_lossy(response.body()).into_owned())
        };
        for (file, held) in FILES.into_iter().zip(&mut self.lists) {
            let signature = get(&format!("{file}.minisig"), list::MAX_SIGNATURE_BYTES).await?;
            let signature = format!("{}\n", signature.trim_end());
            if held.as_ref().is_some_and(|it| it.signature == signature) {
                continue;
            }
            let signed = signature + &get(file, list::MAX_BYTES).await?;
            let list = List::verify(file, &signed, &source.key)
                .with_context(|| format!("{file} is refused"))?;
            let is_new = (held.as_ref()).is_none_or(|it| it.signed_at <= list.signed_at);
            ensure!(is_new, "{file} is refused: it is older than the one in use");
            *held = Some(list);
            if let Some(state) = source.state.clone().filter(|_| source.writes_copies) {
                let write = move || state.write(&copy_name(file), signed.as_bytes());
                if let Err(error) = spawn_blocking(write).await? {
                    tracing::warn!("{error:#}; a restart will have to download it again");
                }
            }
        }
        Ok(())
    }
}

/// It holds the signature's four lines, and then the list.
fn copy_name(file: &str) -> String {
    format!("directory-1-{file}")
}
