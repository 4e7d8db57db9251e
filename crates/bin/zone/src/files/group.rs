//! The group file, which is the same for all members.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use data_encoding::BASE64URL_NOPAD;
use pdns_daemon::text;
use pdns_dns::text::parse_name;
use serde::Deserialize;
use toml::Spanned;

use super::keys;
use crate::machine::{Charter, MAX_MEMBERS, MemberId, MemberKey};
use crate::update::Grant;
use crate::zone::Owner;

/// Many times what the most members and keys take.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// Fewer tolerate no fault.
const MIN_MEMBERS: usize = 4;
/// Keys and their names together. So many fit in one transaction, however long they are.
const MAX_GRANTED: usize = 800;
/// Eight hours of an idle group.
const SNAPSHOT_BLOCKS: u32 = 1000;
/// It gives the version of a member's key.
const KEY_PREFIX: &str = "pdns1:";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    zone: Spanned<String>,
    zone_file: PathBuf,
    snapshot_blocks: Option<Spanned<u32>>,
    #[serde(default)]
    member: Vec<Spanned<MemberTable>>,
    #[serde(default)]
    update_key: Vec<KeyTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MemberTable {
    address: SocketAddr,
    rpc: SocketAddr,
    dns: SocketAddr,
    key: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyTable {
    file: Spanned<PathBuf>,
    names: Option<Spanned<Vec<Spanned<String>>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// Where its CometBFT meets the others. Messages call the member by it.
    pub(crate) address: SocketAddr,
    /// Where the other members ask for its height and its blocks' headers.
    pub(crate) rpc: SocketAddr,
    /// Where it takes updates and questions.
    pub(crate) dns: SocketAddr,
    pub(crate) key: MemberKey,
}

impl Member {
    /// Its table in a group file.
    pub(crate) fn table(&self) -> String {
        let (address, rpc, dns, key) = (self.address, self.rpc, self.dns, &self.key);
        let key = [key.validator, key.node, key.statements, key.sealing];
        let key = BASE64URL_NOPAD.encode(key.as_flattened());
        format!(
            "[[member]]\naddress = \"{address}\"\nrpc = \"{rpc}\"\ndns = \"{dns}\"\nkey = \"{KEY_PREFIX}{key}\"\n"
        )
    }

    /// Whether others could connect to each of its addresses.
    pub(crate) fn is_reachable(&self) -> bool {
        let is_definite = |it: &SocketAddr| !it.ip().is_unspecified() && it.port() != 0;
        [self.address, self.rpc, self.dns].iter().all(is_definite)
    }
}

pub(crate) struct Group {
    pub(crate) apex: Owner,
    pub(crate) zone_file: PathBuf,
    /// In the charter's order.
    pub(crate) members: Vec<Member>,
    pub(crate) charter: Charter,
    keys: Vec<KeyFile>,
}

struct KeyFile {
    path: PathBuf,
    /// Where the group file names it.
    place: String,
    subtrees: Vec<Owner>,
}

impl Group {
    /// Reads the group file, and none of those that it names.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &text::read(path, MAX_FILE_BYTES)?)
    }

    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self> {
        let source = Source { path, text };
        let file: File = toml::from_str(text).map_err(|error| {
            let place = source.place(error.span().map_or(0, |span| span.start));
            anyhow!("{place}: {}", error.message())
        })?;
        let apex = source.name(&file.zone)?;
        let snapshot_blocks = match &file.snapshot_blocks {
            None => SNAPSHOT_BLOCKS,
            Some(blocks) if (10..=100_000).contains(blocks.get_ref()) => *blocks.get_ref(),
            Some(blocks) => return Err(source.fault(blocks, "give a number from 10 to 100000")),
        };
        let members = source.members(&file.member)?;
        let keys = file.update_key.iter().map(|it| source.key_file(it, &apex));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        ensure!(
            keys.iter().map(|it| 1 + it.subtrees.len()).sum::<usize>() <= MAX_GRANTED,
            "{}: its update keys and their names are more than the limit of {MAX_GRANTED}",
            path.display()
        );
        Ok(Self {
            apex,
            zone_file: source.beside(&file.zone_file),
            charter: Charter {
                members: members.iter().map(|it| it.key.clone()).collect(),
                snapshot_blocks,
            },
            members,
            keys,
        })
    }

    /// Reads the update keys. Their order in the file does not matter.
    pub(crate) fn grants(&self) -> Result<Vec<Grant>> {
        let grant = |file: &KeyFile| {
            let (name, key) = keys::public(&file.path).with_context(|| file.place.clone())?;
            Ok(Grant {
                name,
                key,
                subtrees: file.subtrees.clone(),
            })
        };
        let mut grants = self.keys.iter().map(grant).collect::<Result<Vec<_>>>()?;
        grants.sort();
        Ok(grants)
    }

    pub(crate) fn member(&self, id: MemberId) -> &Member {
        &self.members[id.index()]
    }
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn members(&self, tables: &[Spanned<MemberTable>]) -> Result<Vec<Member>> {
        ensure!(
            (MIN_MEMBERS..=MAX_MEMBERS).contains(&tables.len()),
            "{}: it has {} [[member]] tables, and needs {MIN_MEMBERS} to {MAX_MEMBERS}; `pdns-zone member` prints one",
            self.path.display(),
            tables.len()
        );
        let mut members = Vec::<Member>::new();
        for table in tables {
            let (given, key) = (table.get_ref(), &table.get_ref().key);
            let damaged = || self.fault(key, "this is not a key that `pdns-zone member` printed");
            let member = Member {
                address: given.address,
                rpc: given.rpc,
                dns: given.dns,
                key: member_key(key.get_ref()).ok_or_else(damaged)?,
            };
            let has_same_key = |it: &Member| it.key.validator == member.key.validator;
            if members.iter().any(has_same_key) {
                let problem = "another member has this key; give each its own --state-dir";
                return Err(self.fault(key, problem));
            }
            if !member.is_reachable() {
                return Err(self.fault(table, "give addresses and ports that the others can reach"));
            }
            members.push(member);
            let all = Vec::from_iter(members.iter().flat_map(|it| [it.address, it.rpc, it.dns]));
            if let Some(at) = (0..all.len()).find(|&at| all[..at].contains(&all[at])) {
                let problem = format!(
                    "{} is given twice; `pdns-zone member` takes --address, --rpc and --listen",
                    all[at]
                );
                return Err(self.fault(table, &problem));
            }
        }
        members.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(members)
    }

    fn key_file(&self, table: &KeyTable, apex: &Owner) -> Result<KeyFile> {
        let subtree = |text| {
            let problem = match self.name(text)? {
                name if name.is_wildcard() => "leave out the *: a name grants all below it",
                name if name.is_within(apex) => return Ok(name),
                name => &format!("{name} is not in {apex}; write the whole name"),
            };
            Err(self.fault(text, problem))
        };
        let mut subtrees = match &table.names {
            None => vec![apex.clone()],
            Some(names) if names.get_ref().is_empty() => {
                let problem = "list a name, or leave `names` out to grant the whole zone";
                return Err(self.fault(names, problem));
            }
            Some(names) => names.get_ref().iter().map(subtree).collect::<Result<_>>()?,
        };
        subtrees.sort();
        Ok(KeyFile {
            path: self.beside(table.file.get_ref()),
            place: self.place(table.file.span().start),
            subtrees,
        })
    }

    fn name(&self, text: &Spanned<String>) -> Result<Owner> {
        let name = parse_name(text.get_ref().trim());
        let name = name.map_err(|error| self.fault(text, &error.to_string()))?;
        Ok((&name).into())
    }

    fn beside(&self, path: &Path) -> PathBuf {
        self.path.with_file_name("").join(path)
    }

    fn fault<T>(&self, value: &Spanned<T>, problem: &str) -> Error {
        anyhow!("{}: {problem}", self.place(value.span().start))
    }

    fn place(&self, offset: usize) -> String {
        let before = self.text.bytes().take(offset);
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", self.path.display())
    }
}

fn member_key(text: &str) -> Option<MemberKey> {
    let bytes = BASE64URL_NOPAD.decode(text.trim().strip_prefix(KEY_PREFIX)?.as_bytes());
    match bytes.ok()?.as_chunks() {
        (&[validator, node, statements, sealing], []) => Some(MemberKey {
            validator,
            node,
            statements,
            sealing,
        }),
        _ => None,
    }
}
