//! The place where a page's examples happen: a folder and a DNS tree, with every address on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pdns_testbed::dnscrypt::Relays;
use pdns_testbed::{Certificate, Plan, Tpm, Tree, Zone, free_address};
use tempfile::TempDir;
use toml::{Table, Value};

use crate::shell::Call;

/// Where the manual's hosts listen, in the manual's own addresses.
const HOSTS: [(&str, &str); 5] = [
    ("pir.example", "0.0.0.0:443"),
    ("target.example", "192.0.2.1:443"),
    ("relay.example", "192.0.2.2:443"),
    ("list.example", "192.0.2.3:443"),
    ("dot.example", "192.0.2.1:853"),
];
/// Where the guide to `pdns-auth` puts the zone's own server.
const BACKEND: &str = "127.0.0.1:5353";
const DNS_PORT: u16 = 53;

/// What is in a file that an example reads and does not make, by the flag that names it.
const SAMPLES: [(&str, &str); 7] = [
    ("allow", "good.example\n"),
    ("block", "ads.example\n"),
    ("config", ""),
    ("hosts", "192.168.1.7 nas.example\n"),
    ("names", "www.wikipedia.org\n"),
    ("token-file", "0123456789abcdef\n"),
    ("tokens", "0123456789abcdef\n"),
];
const HAR: &str = r#"{"log":{"entries":[{"request":{"url":"https://www.rust-lang.org/"}}]}}"#;

pub(crate) struct Stage {
    /// Text in the manual, and the text that it stands for.
    pub(crate) placeholders: Vec<(String, String)>,
    pub(crate) tpm: Option<Tpm>,
    relays: Option<Relays>,
    /// By the address or host that the manual gives.
    addresses: BTreeMap<String, SocketAddr>,
    certificate: Certificate,
    tree: Tree,
    folder: TempDir,
}

impl Stage {
    pub(crate) fn new() -> Result<Self> {
        let tree = Plan::new()
            .zone(Zone::new("org.", "").on("tld"))
            .zone(Zone::new("com.", "").on("tld"))
            .zone(Zone::new("wikipedia.org.", "www A 192.0.2.80"))
            .zone(Zone::new("rust-lang.org.", "www A 192.0.2.81"))
            .zone(Zone::new("example.com.", "@ A 192.0.2.82\n* A 192.0.2.82"))
            .serve()?;
        Ok(Self {
            placeholders: Vec::new(),
            tpm: None,
            relays: None,
            addresses: [(BACKEND.into(), tree.backend("hosting"))].into(),
            certificate: Certificate::new(&HOSTS.map(|(host, _)| host))?,
            tree,
            // A folder with a long name would leave no room for the path of a control socket.
            folder: tempfile::tempdir_in("/tmp")?,
        })
    }

    /// Gives proxies a directory of relays, in place of the public one.
    pub(crate) fn start_relays(&mut self) -> Result<()> {
        self.relays = Some(Relays::start(
            &self.tree,
            &self.certificate,
            "list.example",
        )?);
        Ok(())
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where a path of the manual is.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        let relative = Path::new(path).strip_prefix(self.folder());
        let rootless = Path::new(path.trim_start_matches(['/', '~']));
        self.folder().join(relative.unwrap_or(rootless))
    }

    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(path);
        fs::create_dir_all(path.parent().context("that is no file")?)?;
        Ok(fs::write(path, contents)?)
    }

    /// Where an address or host of the manual is.
    pub(crate) fn address(&mut self, written: &str) -> SocketAddr {
        let listener = HOSTS.iter().find(|(host, _)| *host == written);
        let key = listener.map_or(written, |(_, address)| address);
        *self
            .addresses
            .entry(key.into())
            .or_insert_with(free_address)
    }

    pub(crate) fn fill_in(&self, text: &str) -> String {
        let all = self.placeholders.iter();
        all.fold(text.into(), |text, (from, to)| text.replace(from, to))
    }

    /// Whether a call gives a setting, as a flag or in its configuration.
    pub(crate) fn sets(&self, call: &Call, key: &str) -> bool {
        let text = |path| fs::read_to_string(self.path(path)).ok();
        let table = || text(call.value("--config")?)?.parse::<Table>().ok();
        call.has(&format!("--{key}")) || table().is_some_and(|table| table.contains_key(key))
    }

    /// The call, changed so that it reaches nothing but this stage.
    pub(crate) fn call(&mut self, written: &Call) -> Result<Call> {
        let mut call = written.clone();
        if call.is_ours() {
            // Without it, a command would turn to this machine's own service.
            call.supply("--state-dir", format!("/var/lib/{}", written.program));
        }
        // What `query` is asked about is looked up in the tree, and not connected to.
        let mut words = call.arguments.iter();
        let asked = words.find(|word| *word == "query").and(words.next());
        let asked = asked.filter(|word| !word.starts_with('-')).cloned();
        let mut key = String::new();
        for word in call.arguments.iter_mut().chain(&mut call.redirections) {
            match word.strip_prefix("--").map(|it| it.split_once('=')) {
                Some(Some((key, value))) => *word = format!("--{key}={}", self.value(key, value)?),
                Some(None) => key = word[2..].into(),
                None if key.is_empty() && Some(&*word) == asked.as_ref() => {}
                None => *word = self.value(&std::mem::take(&mut key), word)?,
            }
        }
        if call.program == "pdns-proxy" {
            call.arguments
                .extend(self.relays.iter().flat_map(Relays::flags));
        }
        // `pdns-zone` asks only its members, and would take the tree's anchor for its own zone's.
        if call.is_ours() && call.program != "pdns-zone" {
            call.arguments.extend(self.tree.flags());
            call.supply("--ca-file", self.certificate.ca_file().display());
        } else if call.program == "dig" {
            self.aim_dig(&mut call)?;
        }
        Ok(call)
    }

    /// The configuration, changed likewise.
    pub(crate) fn toml(&mut self, text: &str) -> Result<String> {
        let mut table: Table = text.parse()?;
        let mut values = Vec::from_iter(table.iter_mut());
        while let Some((key, value)) = values.pop() {
            match value {
                Value::String(text) => *text = self.value(key, text)?,
                Value::Array(items) => values.extend(items.iter_mut().map(|item| (key, item))),
                Value::Table(inner) => values.extend(inner.iter_mut()),
                _ => {}
            }
        }
        Ok(table.to_string())
    }

    fn aim_dig(&mut self, call: &mut Call) -> Result<()> {
        let mut words = call.arguments.iter();
        let server = words.find_map(|word| word.strip_prefix('@'));
        let server = server.context("without @ADDRESS, dig would ask this machine's resolver")?;
        let port = call.value("-p").map_or(Ok(DNS_PORT), str::parse)?;
        let address = self.address(&SocketAddr::new(server.parse()?, port).to_string());
        if let Some(at) = call.arguments.iter().position(|word| word == "-p") {
            call.arguments.drain(at..at + 2);
        }
        call.arguments.retain(|word| !word.starts_with('@'));
        call.arguments.push(format!("@{}", address.ip()));
        call.supply("-p", address.port());
        Ok(())
    }

    fn value(&mut self, key: &str, written: &str) -> Result<String> {
        let text = self.fill_in(written);
        if let Some((scheme @ ("https" | "tls"), rest)) = text.split_once("://") {
            return Ok(self.url(key, scheme, rest));
        }
        if text.starts_with("tpm:") {
            let tpm = self.tpm.as_ref().context("only a `run` block has a TPM")?;
            return Ok(format!("tpm:{}", tpm.socket().display()));
        }
        let (suffix, server) = text.split_at(text.find('=').map_or(0, |at| at + 1));
        let takes_bare_address = !suffix.is_empty() || key == "on-miss";
        let bare = server.parse::<IpAddr>().ok().filter(|_| takes_bare_address);
        let bare = bare.map(|address| SocketAddr::new(address, DNS_PORT));
        if let Some(address) = server.parse().ok().or(bare) {
            return Ok(format!("{suffix}{}", self.address(&address.to_string())));
        }
        if let Some(sample) = self.sample(key, &text)?
            && !self.path(&text).exists()
        {
            self.write(&text, sample)?;
        }
        Ok(match text.starts_with(['/', '~']) {
            true => self.path(&text).display().to_string(),
            false => text,
        })
    }

    fn url(&mut self, key: &str, scheme: &str, rest: &str) -> String {
        let dialled = rest.rsplit_once('=');
        let dialled = dialled.filter(|(_, address)| address.parse::<IpAddr>().is_ok());
        let rest = dialled.map_or(rest, |(rest, _)| rest);
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = authority.split(':').next().unwrap_or_default();
        let address = self.address(host);
        // The URL of a list takes no `=IP`.
        match SAMPLES.iter().any(|(flag, _)| *flag == key) {
            true => format!("{scheme}://{address}{path}"),
            false => format!(
                "{scheme}://{host}:{}{path}={}",
                address.port(),
                address.ip()
            ),
        }
    }

    fn sample(&self, key: &str, path: &str) -> Result<Option<String>> {
        Ok(match key {
            "tls-cert" => Some(fs::read_to_string(self.certificate.chain_file())?),
            "tls-key" => Some(fs::read_to_string(self.certificate.key_file())?),
            "names" if path.ends_with(".har") => Some(HAR.into()),
            _ => (SAMPLES.iter().find(|(flag, _)| *flag == key)).map(|(_, text)| (*text).into()),
        })
    }
}
