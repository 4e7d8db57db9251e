//! A guard against honest and dishonest servers, over real TLS.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures_util::future::{BoxFuture, try_join_all};
use pdns_attestation::{Attester, Claims, Error, Guard, Kind, Policy, Prover, Role, Vendors};
use pdns_https::{Dialer, Endpoint, Stream};
use pdns_net::https::{Server, ServerLimits};
use pdns_net::{Handshake, Preface, bind_tcp};
use pdns_testbed::{Certificate, Tpm};
use rustls::sign::CertifiedKey;

use crate::attester;
use crate::stand_in::{Chip, Vm};

const HOST: &str = "dot.example";

fn prover(attester: Attester) -> Result<Arc<Prover>> {
    let (prover, work) = Prover::new(attester, Claims::new(Role::Resolver), Default::default())?;
    tokio::spawn(work);
    Ok(prover)
}

fn serve(certificate: &Certificate, preface: Option<Arc<dyn Preface>>) -> Result<Endpoint> {
    let server = Server::with_preface(
        &certificate.tls()?.server_config(),
        ServerLimits::default(),
        preface,
    );
    let listener = bind_tcp(([127, 0, 0, 1], 0).into())?;
    let port = listener.local_addr()?.port();
    tokio::spawn(async move {
        server
            .serve(
                listener,
                |_, _| async { Default::default() },
                Default::default(),
            )
            .await
    });
    Ok(format!("https://{HOST}:{port}=127.0.0.1").parse()?)
}

/// One that accepts `prover` as it is, in this role.
fn guard(
    role: Role,
    prover: &Prover,
    certificate: &Certificate,
    vendors: Vendors,
) -> Result<Guard> {
    let testimony =
        prover
            .evidence()
            .verify(prover.key().public(), None, &vendors, SystemTime::now())?;
    Ok(Guard::new(role, certificate.trust()?)
        .policy(Policy::accepting(&testimony))
        .vendors(vendors))
}

async fn admit(guard: &Guard, server: &Endpoint) -> Result<(), pdns_net::Error> {
    guard
        .secure(Dialer::Direct.dial(server).await?, server)
        .await
        .map(drop)
}

async fn is_refused(guard: &Guard, server: &Endpoint, wanted: Error) {
    let refusal = admit(guard, server).await.unwrap_err();
    assert_eq!(refusal.to_string(), format!("attestation failed: {wanted}"));
}

/// A server that has stolen an attested key, and can make others answer for it.
#[derive(Debug)]
struct Thief {
    victim: Arc<Prover>,
    /// Who gives the fresh evidence, if anyone.
    witness: Option<Arc<Prover>>,
    /// The connection that the evidence is for, if not the client's.
    binding: Option<[u8; 32]>,
    /// Whose name it shows with a key that nobody of that name has endorsed.
    chain: Option<Vec<rustls::pki_types::CertificateDer<'static>>>,
    visits: Arc<AtomicUsize>,
}

impl Thief {
    /// One that does just what the victim does.
    fn like(victim: &Arc<Prover>) -> Self {
        Self {
            victim: victim.clone(),
            witness: Some(victim.clone()),
            binding: None,
            chain: None,
            visits: Arc::default(),
        }
    }

    fn serve(self, certificate: &Certificate) -> Result<Endpoint> {
        serve(certificate, Some(Arc::new(self)))
    }
}

impl Preface for Thief {
    fn protocol(&self) -> &'static [u8] {
        self.victim.protocol()
    }

    fn certificate(&self, ordinary: Arc<CertifiedKey>) -> Option<Arc<CertifiedKey>> {
        let mut shown = Arc::unwrap_or_clone(self.victim.certificate(ordinary)?);
        if let Some(chain) = &self.chain {
            shown.cert.splice(1.., chain.clone());
        }
        Some(shown.into())
    }

    fn exchange<'a>(
        &'a self,
        stream: &'a mut dyn Stream,
        binding: [u8; 32],
    ) -> BoxFuture<'a, io::Result<()>> {
        self.visits.fetch_add(1, SeqCst);
        match &self.witness {
            Some(witness) => witness.exchange(stream, self.binding.unwrap_or(binding)),
            None => Box::pin(async { Err(io::ErrorKind::Unsupported.into()) }),
        }
    }
}

/// Threat model: bound evidence.
#[tokio::test]
async fn a_stolen_key_is_refused_with_no_evidence_another_keys_or_another_connections() -> Result<()>
{
    let (tpm, certificate) = (Tpm::start().await?, Certificate::new(&[HOST])?);
    let (victim, neighbour) = (prover(attester(&tpm)?)?, prover(attester(&tpm)?)?);
    let guard = guard(Role::Resolver, &victim, &certificate, Vendors::default())?;
    let honest = || Thief::like(&victim);
    admit(&guard, &honest().serve(&certificate)?).await?;

    is_refused(&guard, &serve(&certificate, None)?, Error::Absent).await;
    for (thief, refusal) in [
        (
            Thief {
                witness: None,
                ..honest()
            },
            Error::Withheld,
        ),
        (
            Thief {
                witness: Some(neighbour),
                ..honest()
            },
            Error::OtherKey,
        ),
        (
            Thief {
                binding: Some([7; 32]),
                ..honest()
            },
            Error::OtherConnection,
        ),
    ] {
        is_refused(&guard, &thief.serve(&certificate)?, refusal).await;
    }
    Ok(())
}

#[tokio::test]
async fn good_evidence_is_refused_under_another_name_a_borrowed_chain_or_another_role() -> Result<()>
{
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    let (tpm, certificate, other) = (
        Tpm::start().await?,
        Certificate::new(&[HOST])?,
        Certificate::new(&["other.example"])?,
    );
    let prover = prover(attester(&tpm)?)?;
    let guard = |role, certificate| guard(role, &prover, certificate, Vendors::default());
    let misnamed = admit(
        &guard(Role::Resolver, &other)?,
        &Thief::like(&prover).serve(&other)?,
    )
    .await;
    assert!(matches!(
        misnamed,
        Err(pdns_net::Error::Connection(pdns_https::Error::Certificate(
            _
        )))
    ));

    let chain = Some(vec![CertificateDer::from_pem_file(
        certificate.chain_file(),
    )?]);
    let borrower = Thief {
        chain,
        ..Thief::like(&prover)
    }
    .serve(&other)?;
    is_refused(
        &guard(Role::Resolver, &certificate)?,
        &borrower,
        Error::Signature("the attested certificate"),
    )
    .await;

    let differs = Error::Differs(vec!["role is resolver and not target".into()]);
    is_refused(
        &guard(Role::Target, &certificate)?,
        &Thief::like(&prover).serve(&certificate)?,
        differs,
    )
    .await;
    Ok(())
}

#[tokio::test]
async fn one_report_of_a_confidential_vm_admits_all_who_waited_for_it() -> Result<()> {
    const CLIENTS: usize = 24;
    let certificate = Certificate::new(&[HOST])?;
    for kind in [Kind::Snp, Kind::Tdx] {
        let chip = Chip::new(kind, Vm::default())?;
        let (vendors, visits, reports) = (
            chip.vendors.clone(),
            Arc::<AtomicUsize>::default(),
            Arc::<AtomicUsize>::default(),
        );
        let (seen, made) = (visits.clone(), reports.clone());
        // After the certificate's report the chip is slow, until everyone has come.
        let (attester, _folder) = chip.attester(move || {
            if made.fetch_add(1, SeqCst) > 0 {
                while seen.load(SeqCst) < CLIENTS {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        })?;
        let prover = prover(attester)?;
        let guard = guard(Role::Resolver, &prover, &certificate, vendors)?;
        let server = Thief {
            visits,
            ..Thief::like(&prover)
        }
        .serve(&certificate)?;
        try_join_all((0..CLIENTS).map(|_| admit(&guard, &server))).await?;
        assert!(
            (2..CLIENTS / 2).contains(&reports.load(SeqCst)),
            "{reports:?}"
        );
    }
    Ok(())
}
