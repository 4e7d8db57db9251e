use std::time::{Duration, SystemTime};

use anyhow::Result;
use pdns_attestation::{Error, List, Policy, References, Role, SigningKey, Testimony};
use pdns_testbed::Tpm;

use crate::{DAY, identity, testimony};

const MINUTE: Duration = Duration::from_secs(60);

struct Service {
    tpm: Tpm,
    key: SigningKey,
    testimony: Testimony,
    publisher: SigningKey,
    now: SystemTime,
}

impl Service {
    async fn new() -> Result<Self> {
        let (tpm, (key, identity)) = (Tpm::start().await?, identity(Role::Service)?);
        let (testimony, publisher) = (testimony(&tpm, &identity)?, SigningKey::generate()?);
        Ok(Self {
            tpm,
            key,
            testimony,
            publisher,
            now: SystemTime::UNIX_EPOCH + 20_000 * DAY,
        })
    }

    fn references(&self, number: u64, life: Duration) -> References {
        References::sign(
            &Policy::accepting(&self.testimony),
            number,
            self.now + life,
            &self.publisher,
        )
        .unwrap()
    }

    fn sign(&self, references: &References, number: u64, life: Duration) -> Vec<u8> {
        List::sign(references, &[], number, self.now + life, &self.key)
    }

    fn verify(&self, bytes: &[u8], after: Duration) -> Result<List, Error> {
        List::verify(
            bytes,
            &self.testimony,
            self.publisher.public(),
            self.now + after,
        )
    }
}

/// Threat model: a current list.
#[tokio::test]
async fn a_forged_list_is_refused() -> Result<()> {
    let (service, forger) = (Service::new().await?, SigningKey::generate()?);
    let (references, expires) = (service.references(1, DAY), service.now + MINUTE);
    let refusal = |bytes: Vec<u8>| service.verify(&bytes, Duration::ZERO).err();
    let list = service.sign(&references, 1, MINUTE);
    assert_eq!(refusal(list.clone()), None);
    for at in 0..list.len() {
        let mut bent = list.clone();
        bent[at] ^= 1;
        assert!(refusal(bent).is_some(), "byte {at}");
    }
    let by_another_service = List::sign(&references, &[], 1, expires, &forger);
    assert_eq!(
        refusal(by_another_service),
        Some(Error::Signature("the service's list"))
    );
    let by_another_publisher = References::sign(references.policy(), 1, expires, &forger)?;
    assert_eq!(
        refusal(service.sign(&by_another_publisher, 1, MINUTE)),
        Some(Error::Signature("the publisher's file of references"))
    );
    Ok(())
}

#[tokio::test]
async fn a_list_from_a_service_that_the_references_do_not_accept_is_refused() -> Result<()> {
    let mut service = Service::new().await?;
    let list = service.sign(&service.references(1, DAY), 1, MINUTE);
    service.tpm.measure(4)?;
    service.testimony = testimony(&service.tpm, &service.testimony.identity)?;
    assert!(matches!(
        service.verify(&list, Duration::ZERO),
        Err(Error::Differs(_))
    ));

    // A resolver that the references accept is no service for that.
    let (key, resolver) = identity(Role::Resolver)?;
    (service.key, service.testimony) = (key, testimony(&service.tpm, &resolver)?);
    let list = service.sign(&service.references(1, DAY), 1, MINUTE);
    assert_eq!(
        service
            .verify(&list, Duration::ZERO)
            .unwrap_err()
            .to_string(),
        "role is resolver and not service"
    );
    Ok(())
}

/// Threat model: a current list.
#[tokio::test]
async fn a_list_expires_with_its_own_time_its_references_or_after_ten_minutes() -> Result<()> {
    let service = Service::new().await?;
    for (references, own, end) in [
        (DAY, MINUTE, MINUTE),
        (MINUTE, 5 * MINUTE, MINUTE),
        (DAY, DAY, 10 * MINUTE),
    ] {
        let bytes = service.sign(&service.references(1, references), 1, own);
        let list = service.verify(&bytes, Duration::ZERO)?;
        assert_eq!(list.check_time(service.now + end - MINUTE / 60), Ok(()));
        assert!(matches!(
            list.check_time(service.now + end),
            Err(Error::Expired(_))
        ));
        assert!(matches!(
            service.verify(&bytes, references.min(own)),
            Err(Error::Expired(_))
        ));
    }
    Ok(())
}

#[tokio::test]
async fn a_list_or_references_that_are_rolled_back_are_refused() -> Result<()> {
    let service = Service::new().await?;
    let list = |references, own| {
        service.verify(
            &service.sign(&service.references(references, DAY), own, MINUTE),
            Duration::ZERO,
        )
    };
    let held = list(5, 5)?;
    for (references, own, is_rolled_back) in
        [(5, 5, false), (6, 6, false), (5, 4, true), (4, 6, true)]
    {
        let outcome = list(references, own)?.check_follows(&held);
        assert_eq!(
            matches!(
                outcome,
                Err(Error::RolledBack {
                    seen: 5,
                    given: 4,
                    ..
                })
            ),
            is_rolled_back
        );
        assert_eq!(outcome.is_err(), is_rolled_back);
    }
    Ok(())
}

#[tokio::test]
async fn a_verdict_holds_for_one_key_with_one_set_of_claims() -> Result<()> {
    let (service, (_, passed), (_, other)) = (
        Service::new().await?,
        identity(Role::Resolver)?,
        identity(Role::Resolver)?,
    );
    let bytes = List::sign(
        &service.references(1, DAY),
        std::slice::from_ref(&passed),
        1,
        service.now + MINUTE,
        &service.key,
    );
    let (list, mut changed) = (service.verify(&bytes, Duration::ZERO)?, passed.clone());
    changed.claims = changed.claims.with("cache", "plain");
    assert_eq!(
        [passed, other, changed].map(|it| list.vouches_for(&it)),
        [true, false, false]
    );
    Ok(())
}
