//! Evidence from `swtpm`, and from stand-ins for the chips of confidential VMs.

mod connections;
mod lists;
mod policies;
mod stand_in;
mod tpm;
mod vms;

use std::time::{Duration, SystemTime};

use anyhow::Result;
use pdns_attestation::{
    Attester, Claims, Identity, Pcrs, Role, SigningKey, Source, Testimony, Vendors,
};
use pdns_testbed::Tpm;

const DAY: Duration = Duration::from_secs(86_400);

fn identity(role: Role) -> Result<(SigningKey, Identity)> {
    let (secret, claims) = (
        SigningKey::generate()?,
        Claims::new(role).with("cache", "scan"),
    );
    let key = secret.public();
    Ok((secret, Identity { key, claims }))
}

fn attester(tpm: &Tpm) -> Result<Attester> {
    let pcrs = Pcrs::new((0..=9).chain([11]))?;
    Ok(Attester::new(Source::Tpm(tpm.socket()), pcrs, None))
}

/// What `tpm` says of `identity` now.
fn testimony(tpm: &Tpm, identity: &Identity) -> Result<Testimony> {
    let evidence = attester(tpm)?.attest(identity, &[])?;
    Ok(evidence.verify(identity.key, None, &Vendors::default(), SystemTime::now())?)
}
