//! A publisher's two commands. Neither touches the network, so the key can stay off it.

use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use pdns_attestation::{Policy, References, SigningKey};
use pdns_daemon::os::Access;
use pdns_daemon::{file, text};

use crate::args::SignArgs;

const MAX_KEY_BYTES: u64 = 16 << 10;

pub(crate) fn public_key(path: &Path) -> Result<String> {
    if !path.exists() {
        create_key(path).with_context(|| format!("cannot create {}", path.display()))?;
    }
    Ok(format!("{}\n", read_key(path)?.public()))
}

pub(crate) fn references(args: &SignArgs) -> Result<String> {
    let key = read_key(&args.key)?;
    let add = |all: Policy, path| Policy::load(Path::new(path)).map(|one| all.or(one));
    let policy = args.policies.iter().try_fold(Policy::default(), add)?;
    // The time numbers them, so the publisher keeps no count that could be lost.
    let now = SystemTime::now();
    let number = now.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    let number = number.try_into()?;
    let references = References::sign(&policy, number, now + args.valid, &key)
        .context("the policies together")?;
    Ok(references.text().into())
}

fn create_key(path: &Path) -> Result<()> {
    let mut file = file::create(path, Access::Private)?;
    file.write_all(SigningKey::generate()?.to_pem().as_bytes())?;
    Ok(file.sync_all()?)
}

fn read_key(path: &Path) -> Result<SigningKey> {
    let (key, path) = (text::read(path, MAX_KEY_BYTES)?, path.display());
    SigningKey::from_pem(&key)
        .with_context(|| format!("{path} is no key from `pdns-attested publisher`"))
}
