use std::time::SystemTime;

use anyhow::Result;
use pdns_attestation::{Error, Identity, Kind, Policy, Role, Testimony, Vendors};

use crate::stand_in::{Chip, Vm};
use crate::{DAY, identity};

const KINDS: [Kind; 2] = [Kind::Snp, Kind::Tdx];

fn verify(chip: &Chip, report: &[u8], at: SystemTime) -> Result<(), Error> {
    chip.vendors
        .verify(chip.kind, report, chip.collateral.as_bytes(), at)
        .map(drop)
}

/// By way of the folder.
fn testimony(kind: Kind, vm: Vm, identity: &Identity) -> Result<Testimony> {
    let chip = Chip::new(kind, vm)?;
    let vendors = chip.vendors.clone();
    let (mut attester, _folder) = chip.attester(|| ())?;
    Ok(attester
        .attest(identity, &[])?
        .verify(identity.key, None, &vendors, SystemTime::now())?)
}

/// Threat model: sound reports.
#[test]
fn a_report_with_any_signed_byte_altered_is_refused() -> Result<()> {
    for (kind, signed) in [(Kind::Snp, 0x2a0), (Kind::Tdx, 48 + 584)] {
        let chip = Chip::new(kind, Vm::default())?;
        let report = chip.report(&[1; 64]);
        assert_eq!(verify(&chip, &report, SystemTime::now()), Ok(()));
        for at in 0..signed {
            let mut bent = report.clone();
            bent[at] ^= 1;
            assert!(
                verify(&chip, &bent, SystemTime::now()).is_err(),
                "{kind}, byte {at}"
            );
        }
        assert!(verify(&chip, &report[..report.len() - 1], SystemTime::now()).is_err());
    }
    Ok(())
}

/// Threat model: sound reports.
#[test]
fn a_report_whose_collateral_has_expired_or_is_not_the_makers_is_refused() -> Result<()> {
    for kind in KINDS {
        let (mut chip, now) = (Chip::new(kind, Vm::default())?, SystemTime::now());
        let report = chip.report(&[1; 64]);
        assert_eq!(verify(&chip, &report, now + DAY), Ok(()));
        let refusal = verify(&chip, &report, now + 36_500 * DAY).unwrap_err();
        assert!(matches!(refusal, Error::Expired(_)), "{refusal}");
        chip.vendors = Vendors::default();
        assert!(matches!(
            verify(&chip, &report, now),
            Err(Error::Chain | Error::Tdx(_))
        ));
    }
    Ok(())
}

#[test]
fn a_chips_certificate_is_not_believed_for_standing_beside_a_genuine_chain() -> Result<()> {
    let (mut genuine, forger) = (
        Chip::new(Kind::Snp, Vm::default())?,
        Chip::new(Kind::Snp, Vm::default())?,
    );
    genuine.collateral.insert_str(0, &forger.collateral);
    assert_eq!(
        verify(&genuine, &genuine.report(&[1; 64]), SystemTime::now()),
        Ok(())
    );
    assert_eq!(
        verify(&genuine, &forger.report(&[1; 64]), SystemTime::now()),
        Err(Error::Chain)
    );
    Ok(())
}

/// Threat model: sound reports.
#[test]
fn a_debug_vm_is_refused() -> Result<()> {
    for kind in KINDS {
        let chip = Chip::new(
            kind,
            Vm {
                debug: true,
                ..Vm::default()
            },
        )?;
        assert_eq!(
            verify(&chip, &chip.report(&[1; 64]), SystemTime::now()),
            Err(Error::Debug)
        );
    }
    Ok(())
}

#[test]
fn an_snp_report_is_refused_for_a_migration_agent_a_lesser_privilege_or_a_boast_of_newer_firmware()
-> Result<()> {
    let chip = Chip::new(Kind::Snp, Vm::default())?;
    let signed = |change| verify(&chip, &chip.snp_report(&[1; 64], change), SystemTime::now());
    assert_eq!(signed(|report| report[0x0a] |= 1 << 2), Err(Error::Debug));
    assert_eq!(signed(|report| report[0x30] = 1), Err(Error::Privilege));
    assert_eq!(
        signed(|report| report[0x186] += 1),
        Err(Error::Signature("the firmware's level"))
    );
    Ok(())
}

/// Threat model: sound reports.
#[test]
fn firmware_below_the_least_and_another_image_are_refused_but_newer_firmware_is_not() -> Result<()>
{
    let (_, identity) = identity(Role::Resolver)?;
    for (kind, firmware, image) in [
        (
            Kind::Snp,
            "firmware snp is 8 and so below 9",
            "launch is 0707",
        ),
        (
            Kind::Tdx,
            "firmware date is 20180601 and so below 20190601",
            "mrtd is 0707",
        ),
    ] {
        let usual = Vm::default();
        let current = testimony(kind, usual, &identity)?;
        let old = testimony(
            kind,
            Vm {
                old_firmware: true,
                ..usual
            },
            &identity,
        )?;
        let other = testimony(kind, Vm { image: 7, ..usual }, &identity)?;
        let policy: Policy = Policy::accepting(&current).to_string().parse()?;
        assert_eq!(policy.judge(&current), Ok(()));
        assert!(
            policy
                .judge(&old)
                .unwrap_err()
                .to_string()
                .starts_with(firmware)
        );
        assert!(
            policy
                .judge(&other)
                .unwrap_err()
                .to_string()
                .starts_with(image)
        );
        assert_eq!(Policy::accepting(&old).judge(&current), Ok(()));
    }
    Ok(())
}

#[test]
fn a_known_weakness_of_a_chip_is_refused_unless_the_policy_names_it() -> Result<()> {
    let (chip, (_, identity)) = (
        Chip::new(Kind::Snp, Vm::default())?,
        identity(Role::Resolver)?,
    );
    let sound = testimony(Kind::Snp, Vm::default(), &identity)?;
    let with = |change| {
        let (report, mut testimony) = (chip.snp_report(&[1; 64], change), sound.clone());
        let (collateral, now) = (chip.collateral.as_bytes(), SystemTime::now());
        testimony.platform = chip
            .vendors
            .verify(Kind::Snp, &report, collateral, now)
            .unwrap();
        testimony
    };
    let mut milan = sound.clone();
    milan.platform.processor = Some("milan");
    let unchecked = with(|report| report[0x40] = 0);
    let policy = Policy::accepting(&sound);
    for (weak, reason) in [
        (&milan, "can be forged"),
        (&unchecked, "aliases"),
        (&with(|report| report[0x1f6] -= 1), "snp is 8"),
        (&with(|report| report[0x1f8] = 0b01), "mitigations 0x2"),
        (&with(|report| report[0x200] = 0b10), "mitigations 0x1"),
    ] {
        let refusal = policy.judge(weak).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
    let waiver = policy.to_string().replace("genoa", "Milan\", \"genoa");
    let waiver: Policy = waiver
        .replace("microcode =", "alias-check = 0\nmicrocode =")
        .parse()?;
    for weak in [milan, unchecked] {
        assert!(Policy::accepting(&weak).judge(&weak).is_err());
        assert_eq!(waiver.judge(&weak), Ok(()));
    }
    Ok(())
}

#[test]
fn firmware_that_an_old_table_calls_up_to_date_is_not() -> Result<()> {
    let chip = Chip::new(Kind::Tdx, Vm::default())?;
    let (report, collateral) = (chip.report(&[1; 64]), chip.collateral.as_bytes());
    // The level dates from June 2019, and these are February and July 2020.
    for (days, wanted) in [(18_300, 1), (18_450, 0)] {
        let at = SystemTime::UNIX_EPOCH + days * DAY;
        let platform = chip.vendors.verify(Kind::Tdx, &report, collateral, at)?;
        assert_eq!(platform.firmware["up-to-date"], wanted);
    }
    Ok(())
}
