use std::fs;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result};
use data_encoding::{BASE64, HEXLOWER};
use pdns_attestation::{Attester, Error, Evidence, Pcrs, Policy, Role, Source, TpmQuote, Vendors};
use pdns_testbed::Tpm;

use crate::{attester, identity, testimony};

/// A SubjectPublicKeyInfo for P-256, up to its point.
const KEY_HEADER: &[u8] = b"3059301306072a8648ce3d020106082a8648ce3d030107034200";

#[tokio::test]
async fn tpm2_checkquote_accepts_our_quote_and_only_for_its_own_data_and_registers() -> Result<()> {
    let (tpm, (_, identity), folder) = (
        Tpm::start().await?,
        identity(Role::Resolver)?,
        tempfile::tempdir()?,
    );
    tpm.measure(4)?;
    let pcrs = Pcrs::new([0, 4, 11])?;
    let evidence = Attester::new(Source::Tpm(tpm.socket()), pcrs, None).attest(&identity, &[])?;
    let data = evidence
        .verify(identity.key, None, &Vendors::default(), SystemTime::now())?
        .platform
        .data;
    let quote = TpmQuote::parse(&evidence.report)?;
    let key = BASE64.encode(&[HEXLOWER.decode(KEY_HEADER)?, quote.key].concat());
    fs::write(
        folder.path().join("key.pem"),
        format!("-----BEGIN PUBLIC KEY-----\n{key}\n-----END PUBLIC KEY-----\n"),
    )?;
    fs::write(folder.path().join("message"), quote.message)?;
    fs::write(folder.path().join("signature"), quote.signature)?;

    let accepts = |data: &str, values: &[u8]| {
        fs::write(folder.path().join("values"), values)?;
        let output = Command::new("tpm2_checkquote")
            .args(
                "-u key.pem -m message -s signature -g sha256 -f values -l sha256:0,4,11 -q"
                    .split(' '),
            )
            .arg(data)
            .current_dir(folder.path())
            .output()
            .context("cannot run tpm2_checkquote; install tpm2-tools")?;
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        anyhow::Ok(output.status.success())
    };
    assert!(accepts(&data, quote.values.as_flattened())?);
    assert!(!accepts(&"00".repeat(32), quote.values.as_flattened())?);
    assert!(!accepts(&data, &[0; 96])?);
    Ok(())
}

/// Threat model: bound evidence.
#[tokio::test]
async fn a_changed_pcr_is_refused_and_named() -> Result<()> {
    let (tpm, (_, identity)) = (Tpm::start().await?, identity(Role::Resolver)?);
    let mut attester = attester(&tpm)?;
    let mut attest = || {
        anyhow::Ok(attester.attest(&identity, &[])?.verify(
            identity.key,
            None,
            &Vendors::default(),
            SystemTime::now(),
        )?)
    };
    let policy = Policy::accepting(&attest()?);
    tpm.measure(10)?;
    assert_eq!(policy.judge(&attest()?), Ok(()));
    tpm.measure(11)?;
    let refusal = policy.judge(&attest()?);
    assert!(
        matches!(&refusal, Err(Error::Differs(list)) if list.len() == 1 && list[0].starts_with("pcr11 is ")),
        "{refusal:?}"
    );
    Ok(())
}

/// Threat model: bound evidence.
#[tokio::test]
async fn a_tpm_keeps_its_key_and_another_tpms_key_is_refused() -> Result<()> {
    let (tpm, twin, (_, identity)) = (
        Tpm::start().await?,
        Tpm::start().await?,
        identity(Role::Resolver)?,
    );
    let policy = Policy::accepting(&testimony(&tpm, &identity)?);
    // More starts than a TPM has room for keys.
    for _ in 0..8 {
        assert_eq!(policy.judge(&testimony(&tpm, &identity)?), Ok(()));
    }
    let refusal = policy.judge(&testimony(&twin, &identity)?);
    assert!(
        matches!(&refusal, Err(Error::Differs(list)) if list.len() == 1 && list[0].starts_with("chip ")),
        "{refusal:?}"
    );
    Ok(())
}

#[tokio::test]
async fn evidence_holds_only_for_its_key_claims_and_connections_and_with_no_byte_changed()
-> Result<()> {
    let (tpm, (_, other), (_, own)) = (
        Tpm::start().await?,
        identity(Role::Resolver)?,
        identity(Role::Resolver)?,
    );
    let verify = |evidence: &Evidence, key, binding| {
        evidence.verify(key, Some(&binding), &Vendors::default(), SystemTime::now())
    };
    let evidence = attester(&tpm)?.attest(&own, &[[1; 32], [2; 32]])?;
    assert_eq!(verify(&evidence, own.key, [2; 32])?.identity, own);
    assert_eq!(
        verify(&evidence, own.key, [3; 32]),
        Err(Error::OtherConnection)
    );
    assert_eq!(verify(&evidence, other.key, [2; 32]), Err(Error::OtherKey));
    let mut boastful = evidence.clone();
    boastful.claims = boastful.claims.with("cache", "off");
    assert_eq!(verify(&boastful, own.key, [2; 32]), Err(Error::OtherKey));

    let bytes = evidence.to_bytes();
    assert_eq!(Evidence::parse(&bytes), Ok(evidence));
    for at in 0..bytes.len() {
        let mut bent = bytes.clone();
        bent[at] ^= 1;
        assert!(
            Evidence::parse(&bent)
                .and_then(|bent| verify(&bent, own.key, [2; 32]))
                .is_err(),
            "byte {at}"
        );
        assert!(Evidence::parse(&bytes[..at]).is_err());
    }
    Ok(())
}

#[test]
fn an_ordinary_file_is_not_taken_for_a_tpm_or_written_to() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "notes")?;
    let mut attester = Attester::new(Source::Tpm(file.path().into()), Pcrs::new([0])?, None);
    let error = attester
        .attest(&identity(Role::Resolver)?.1, &[])
        .unwrap_err();
    assert!(format!("{error:#}").contains("neither a device nor a socket"));
    assert_eq!(fs::read(&file)?, b"notes");
    Ok(())
}

#[tokio::test]
async fn a_tpm_with_only_a_sha1_bank_gives_no_evidence() -> Result<()> {
    let tpm = Tpm::with_banks("sha1").await?;
    let error = attester(&tpm)?.attest(&identity(Role::Resolver)?.1, &[]);
    assert!(format!("{:#}", error.unwrap_err()).contains("turn that bank on"));
    Ok(())
}
