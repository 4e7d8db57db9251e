//! One signed list of the directory: Markdown, with a heading and stamps for each entry.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use minisign_verify::{PublicKey, Signature};
use pdns_net::dnscrypt::Stamp;

/// Ten times the longer public list.
pub(super) const MAX_BYTES: usize = 4 << 20;
pub(super) const MAX_SIGNATURE_BYTES: usize = 4096;
const MAX_STAMPS: usize = 8192;
/// The lines of a minisign signature.
const SIGNATURE_LINES: usize = 4;

/// The minisign key of a directory's publisher.
#[derive(Clone)]
pub(crate) struct DirectoryKey(PublicKey);

impl FromStr for DirectoryKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = PublicKey::from_base64(text.trim()).map(Self);
        key.map_err(|_| "write the second line of a minisign public key, which begins with RW")
    }
}

pub(super) struct List {
    /// As it was signed, which a later signature is compared with.
    pub(super) signature: String,
    /// Seconds since 1970.
    pub(super) signed_at: u64,
    pub(super) listings: Vec<Listing>,
}

/// One stamp of an entry.
pub(super) struct Listing {
    /// In lower case.
    pub(super) name: String,
    /// The `@handles` in the entry's description.
    pub(super) handles: Vec<String>,
    pub(super) stamp: Stamp,
}

impl List {
    /// Reads the list `file` from its signature's lines, followed by its text.
    pub(super) fn verify(file: &str, signed: &str, key: &DirectoryKey) -> Result<Self> {
        let head = signed.split_inclusive('\n').take(SIGNATURE_LINES);
        let (signature, text) = signed.split_at(head.map(str::len).sum());
        let decoded = Signature::decode(signature).ok();
        let decoded = decoded.context("its signature is malformed")?;
        (key.0.verify(text.as_bytes(), &decoded, true))
            .map_err(|_| anyhow!("it is not signed by --directory-key"))?;
        let field = |key| {
            let mut words = decoded.trusted_comment().split_whitespace();
            words.find_map(|word| word.strip_prefix(key))
        };
        // The same key signs other lists, such as one of servers that filter.
        let is_this_list = field("file:").is_none_or(|it| it == file);
        ensure!(is_this_list, "its signature is another list's");
        let signed_at = field("timestamp:").and_then(|it| it.parse().ok());
        let listings = listings(text);
        ensure!(!listings.is_empty(), "it lists no DNSCrypt relay or server");
        let fits = listings.len() <= MAX_STAMPS;
        ensure!(fits, "it has more than the limit of {MAX_STAMPS} stamps");
        Ok(Self {
            signature: signature.into(),
            signed_at: signed_at.context("its signature has no timestamp")?,
            listings,
        })
    }
}

/// Stamps of other protocols, and malformed ones, are passed over.
pub(super) fn listings(text: &str) -> Vec<Listing> {
    /// More than any entry has, which bounds what its stamps copy.
    const MOST: usize = 64;
    fn short(text: &str) -> String {
        text.chars().take(MOST).collect::<String>().to_lowercase()
    }
    let entry = |entry: &str| {
        let (name, body) = entry.split_once('\n').unwrap_or_default();
        let handles = (body.split_whitespace())
            .filter_map(|word| word.trim_start_matches('(').strip_prefix('@'))
            .map(|word| short(word.trim_end_matches(|it: char| !it.is_alphanumeric())))
            .filter(|handle| !handle.is_empty());
        let handles = Vec::from_iter(handles.take(4));
        let stamps = body.lines().filter_map(|line| Stamp::parse(line.trim()));
        let listing = |stamp| Listing {
            name: short(name.trim()),
            handles: handles.clone(),
            stamp,
        };
        Vec::from_iter(stamps.take(MOST).map(listing))
    };
    let entries = text.split("\n## ").skip(1);
    entries.flat_map(entry).take(MAX_STAMPS + 1).collect()
}
