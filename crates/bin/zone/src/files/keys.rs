//! Keys in the files that BIND's tools write.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use data_encoding::BASE64;
use hickory_proto::rr::TSigner;
use hickory_proto::rr::rdata::tsig::TsigAlgorithm;
use pdns_daemon::text;
use pdns_dns::text::parse_name;
use ring::signature::Ed25519KeyPair;
use zeroize::Zeroizing;

use crate::update::sig0::{KEY_HEAD_BYTES, SigningKey};
use crate::zone::dnssec::ED25519;
use crate::zone::{Owner, Rr, kind};

const MAX_FILE_BYTES: u64 = 64 << 10;
const ADVICE: &str = "make one with `dnssec-keygen -T KEY -a ED25519 -n HOST NAME`";
/// How far the clocks of a TSIG's two ends may differ, in seconds (RFC 8945 §10).
pub(crate) const FUDGE: u16 = 300;

/// The name and data of the one KEY record in a `.key` file.
pub(crate) fn public(path: &Path) -> Result<(Owner, Vec<u8>)> {
    ensure!(
        path.extension().is_none_or(|it| it != "private"),
        "{}: this is the secret half, which only the updater may have; give the .key file",
        path.display()
    );
    let mut reader = text::records::<MAX_FILE_BYTES>(path)?;
    let empty = || format!("{}: it holds no KEY record; {ADVICE}", path.display());
    let key = Rr::from(&reader.next().with_context(empty)??);
    if key.kind != kind::KEY || key.data.len() != KEY_HEAD_BYTES + 32 || key.data[3] != ED25519 {
        bail!(reader.fault(format!("this is not an Ed25519 KEY record; {ADVICE}")));
    }
    if reader.next().transpose()?.is_some() {
        bail!(reader.fault("give each key a file of its own"));
    }
    Ok((key.owner, key.data))
}

/// Both halves of a key, from the path of either.
pub(crate) fn private(path: &Path) -> Result<SigningKey> {
    let (name, record) = public(&path.with_extension("key"))?;
    let path = path.with_extension("private");
    let text = Zeroizing::new(text::read(&path, MAX_FILE_BYTES)?);
    let pair = key_pair(&text, &record[KEY_HEAD_BYTES..]);
    let pair = pair.map_err(|error| anyhow!("{}, {error}", path.display()))?;
    Ok(SigningKey { name, record, pair })
}

pub(crate) fn key_pair(text: &str, public: &[u8]) -> Result<Ed25519KeyPair> {
    let secret = text.lines().zip(1..).find_map(|(line, number)| {
        let (field, value) = line.split_once(':')?;
        let is_secret = field.trim().eq_ignore_ascii_case("PrivateKey");
        is_secret.then_some((value.trim(), number))
    });
    let (secret, line) =
        secret.with_context(|| format!("line 1: no PrivateKey follows; {ADVICE}"))?;
    let seed = BASE64.decode(secret.as_bytes()).map(Zeroizing::new).ok();
    let pair = seed.and_then(|seed| Ed25519KeyPair::from_seed_and_public_key(&seed, public).ok());
    pair.ok_or_else(|| {
        anyhow!("line {line}: this is not the secret half of the .key file beside it")
    })
}

/// The `key` clauses that `tsig-keygen` prints.
pub(crate) fn tsig(path: &Path) -> Result<Vec<TSigner>> {
    let text = Zeroizing::new(text::read(path, MAX_FILE_BYTES)?);
    clauses(&text).map_err(|error| anyhow!("{}, {error}", path.display()))
}

/// No error quotes the text, since any word of it may be a secret.
pub(crate) fn clauses(text: &str) -> Result<Vec<TSigner>> {
    const FORM: &str = r#"write key "NAME" { algorithm hmac-sha256; secret "BASE64"; };"#;
    let numbered = |(line, number)| words(line).into_iter().map(move |word| (word, number));
    let words = Vec::from_iter(text.lines().zip(1..).flat_map(numbered));
    ensure!(!words.is_empty(), "line 1: {FORM}");
    let clause = |clause: &[(&str, usize)]| {
        let field = |name: &str| {
            let mut pairs = clause.chunks_exact(2);
            let pair = pairs.find(|pair| pair[0].0.eq_ignore_ascii_case(name));
            pair.map(|pair| pair[1])
                .with_context(|| format!("line {}: {FORM}", clause[0].1))
        };
        let (name, line) = field("key")?;
        let name = parse_name(name)
            .map_err(|_| anyhow!("line {line}: the key's name is no domain name"))?;
        let (secret, line) = field("secret")?;
        let secret = BASE64.decode(secret.as_bytes()).ok();
        let secret = secret.with_context(|| format!("line {line}: the secret is not base64"))?;
        let (algorithm, line) = field("algorithm")?;
        let algorithm = match algorithm.to_ascii_lowercase().as_str() {
            "hmac-sha256" => TsigAlgorithm::HmacSha256,
            "hmac-sha384" => TsigAlgorithm::HmacSha384,
            "hmac-sha512" => TsigAlgorithm::HmacSha512,
            _ => bail!("line {line}: use hmac-sha256, hmac-sha384 or hmac-sha512"),
        };
        Ok(TSigner::new(secret, algorithm, name, FUDGE)?)
    };
    words.chunks(6).map(clause).collect()
}

/// A line's words, without quotes, punctuation or comment.
fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (piece, is_quoted) in line.split('"').zip([false, true].into_iter().cycle()) {
        let comment = ["#", "//"].iter().filter_map(|it| piece.find(it)).min();
        let comment = comment.filter(|_| !is_quoted);
        let piece = &piece[..comment.unwrap_or(piece.len())];
        let pieces = piece.split(|it: char| it.is_whitespace() || "{};".contains(it));
        words.extend(pieces.filter(|word| !word.is_empty()));
        if comment.is_some() {
            break;
        }
    }
    words
}
