use std::fs;

use anyhow::Result;
use pdns_attestation::{Policy, Role};
use pdns_testbed::Tpm;

use crate::{identity, testimony};

#[tokio::test]
async fn a_policy_reads_as_people_save_it_and_policies_join_end_to_end() -> Result<()> {
    let (tpm, (_, identity), file) = (
        Tpm::start().await?,
        identity(Role::Resolver)?,
        tempfile::NamedTempFile::new()?,
    );
    let before = testimony(&tpm, &identity)?;
    tpm.measure(4)?;
    let after = testimony(&tpm, &identity)?;
    let value = &after.platform.measurements["pcr4"];
    let text = format!(
        "\u{feff}{}\n\n{}",
        Policy::accepting(&before),
        Policy::accepting(&after)
    );
    let text = text
        .replace(value, &format!("0x{}", value.to_uppercase()))
        .replace("pcr", "PCR");
    fs::write(&file, text.replace('\n', "\r\n"))?;
    let policy = Policy::load(file.path())?;
    assert_eq!(
        [&before, &after].map(|it| policy.judge(it)),
        [Ok(()), Ok(())]
    );

    let mut plain = identity;
    plain.claims = plain.claims.with("cache", "plain");
    let refusal = policy.judge(&testimony(&tpm, &plain)?).unwrap_err();
    assert_eq!(refusal.to_string(), "cache is plain and not scan");
    Ok(())
}

#[test]
fn a_policy_that_would_prove_nothing_is_refused_with_its_file_and_line() -> Result<()> {
    let (file, short, long) = (
        tempfile::NamedTempFile::new()?,
        "ab".repeat(32),
        "ab".repeat(48),
    );
    let tpm = "version = 1\nkind = 'tpm'\nchips = ['ab']";
    for (entry, wanted) in [
        (
            format!("{tpm}\nmeasurements.pcr16 = '{short}'"),
            "line 2: anyone can reset PCR 16",
        ),
        (
            format!("{tpm}\nmeasurements.pcr23 = '{short}'"),
            "line 2: anyone can reset PCR 23",
        ),
        (format!("{tpm}\nmeasurements = {{}}"), "at least one PCR"),
        (
            format!("{tpm}\nmeasurements.pcr4 = 'ab'"),
            "pcr4 must have 64",
        ),
        (
            format!("{tpm}\nmeasurements.pcr4 = '{short}'\nmeasurements.PCR4 = '{short}'"),
            "given twice",
        ),
        (
            format!("{tpm}\nmeasurements.pcr4 = '{short}'\nclaim.cache = 'scan'"),
            "line 7: unknown field `claim`",
        ),
        (
            format!("version = 1\nkind = 'tpm'\nmeasurements.pcr4 = '{short}'"),
            "`chips` must list",
        ),
        (
            format!("version = 2\nkind = 'tpm'\nmeasurements.pcr4 = '{short}'"),
            "only `version = 1`",
        ),
        (
            format!("version = 1\nkind = 'snp'\nmeasurements.launch = '{long}'"),
            "`least-firmware` must list",
        ),
        (
            format!(
                "version = 1\nkind = 'snp'\nmeasurements.launch = '{long}'\nleast-firmware.snip = 1"
            ),
            "no firmware called snip",
        ),
        (
            format!("version = 1\nkind = 'tdx'\nmeasurements.rtmr0 = '{long}'"),
            "must list mrtd",
        ),
    ] {
        fs::write(&file, format!("# first\n[[accept]]\n{entry}"))?;
        let error = format!("{:#}", Policy::load(file.path()).unwrap_err());
        assert!(
            error.starts_with(file.path().to_str().unwrap()) && error.contains(wanted),
            "{error}"
        );
    }
    fs::write(&file, "")?;
    assert!(
        Policy::load(file.path())
            .unwrap_err()
            .to_string()
            .contains("no [[accept]]")
    );
    Ok(())
}
