//! A server's certificate: from the operator's files, or made here and kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use arc_swap::ArcSwap;
use pdns_https::Pin;
use pdns_net::provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ServerConfig, SupportedProtocolVersion};
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::{Daemon, StateDir, text};

/// Hundreds of times a long chain.
const MAX_PEM_BYTES: u64 = 1 << 20;
/// How often the files are read again. Certificates are renewed days before they expire.
const RELOAD_INTERVAL: Duration = Duration::from_secs(10);
/// Holds the key of a self-made certificate.
const KEY_FILE: &str = "tls-key.pem";

/// The flags of a program that serves TLS.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct TlsFlags {
    /// The certificate chain, as PEM; read again on SIGHUP and when it changes
    #[arg(long, global = true, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's private key, as PEM
    #[arg(long, global = true, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

impl TlsFlags {
    /// Reads the files, if the flags name any.
    pub fn load(&self) -> Result<Option<Tls>> {
        let Some(files) = self.tls_cert.clone().zip(self.tls_key.clone()) else {
            return Ok(None);
        };
        let certified = read(&files.0, &files.1)?;
        Ok(Some(Tls::new(certified, Some(files))))
    }
}

/// The certificate that a program serves. Its clones follow the same reloads.
#[derive(Clone, Debug)]
pub struct Tls {
    current: Arc<Current>,
    files: Option<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
struct Current(ArcSwap<CertifiedKey>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

impl Tls {
    /// A self-signed certificate for `host`. Its key is kept in `state`, so its pin never changes.
    pub fn self_made(state: &StateDir, host: &str) -> Result<Self> {
        let key = kept_key(state)?;
        let certificate = rcgen::CertificateParams::new([host.to_owned()])
            .and_then(|parameters| parameters.self_signed(&key))
            .with_context(|| format!("cannot make a certificate for {host:?}"))?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let certified = CertifiedKey::from_der(vec![certificate.into()], key, &provider())?;
        Ok(Self::new(certified, None))
    }

    /// The pin of the key now served.
    pub fn pin(&self) -> Result<Pin> {
        Ok(Pin::of(self.current.0.load().end_entity_cert()?)?)
    }

    /// The host names in the certificate, without wildcards.
    pub fn names(&self) -> Result<Vec<String>> {
        let current = self.current.0.load();
        let certificate = webpki::EndEntityCert::try_from(current.end_entity_cert()?)
            .map_err(|error| anyhow!("the certificate is malformed: {error}"))?;
        let names = certificate.valid_dns_names().map(String::from);
        Ok(names.filter(|name| !name.starts_with('*')).collect())
    }

    /// Whether it is from the operator's files, so that its key may change with a renewal.
    pub fn is_from_files(&self) -> bool {
        self.files.is_some()
    }

    /// A configuration for TLS 1.2 and 1.3 that always serves the latest certificate.
    pub fn server_config(&self) -> Arc<ServerConfig> {
        self.config(rustls::ALL_VERSIONS)
    }

    /// As [`server_config`](Self::server_config), for TLS 1.3 alone.
    pub fn tls13_server_config(&self) -> Arc<ServerConfig> {
        self.config(&[&rustls::version::TLS13])
    }

    /// Reloads the files on SIGHUP and when they change. Bad files leave the old certificate.
    pub fn keep_fresh(&self, daemon: &Daemon) {
        let (tls, mut hangups) = (self.clone(), daemon.hangups());
        let work = async move {
            let mut failing = false;
            loop {
                let asked = timeout(RELOAD_INTERVAL, hangups.changed()).await.is_ok();
                let outcome = block_in_place(|| tls.reload());
                match &outcome {
                    Ok(true) => tracing::info!("serving a new certificate"),
                    Err(error) if asked || !failing => {
                        tracing::warn!("keeping the old certificate: {error:#}")
                    }
                    _ => {}
                }
                failing = outcome.is_err();
            }
        };
        daemon.tasks.spawn("the reloading of the certificate", work);
    }

    fn new(certified: CertifiedKey, files: Option<(PathBuf, PathBuf)>) -> Self {
        let current = Arc::new(Current(ArcSwap::from_pointee(certified)));
        Self { current, files }
    }

    /// Says whether the certificate changed.
    fn reload(&self) -> Result<bool> {
        let Some((chain, key)) = &self.files else {
            return Ok(false);
        };
        let new = Arc::new(read(chain, key)?);
        Ok(self.current.0.swap(Arc::clone(&new)).cert != new.cert)
    }

    fn config(&self, versions: &[&'static SupportedProtocolVersion]) -> Arc<ServerConfig> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(versions)
            .expect("ring has suites for every version")
            .with_no_client_auth()
            .with_cert_resolver(self.current.clone());
        // A resumed session would link a client's connections to each other.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Arc::new(config)
    }
}

/// The key in `state`, which is made anew if it is absent or damaged.
fn kept_key(state: &StateDir) -> Result<rcgen::KeyPair> {
    if let Some(pem) = state.read(KEY_FILE)? {
        match rcgen::KeyPair::from_pem(&text::decode(pem)) {
            Ok(key) => return Ok(key),
            Err(error) => state.set_aside(KEY_FILE, &error)?,
        }
    }
    let key = rcgen::KeyPair::generate()?;
    state.write(KEY_FILE, key.serialize_pem().as_bytes())?;
    Ok(key)
}

fn read(chain_file: &Path, key_file: &Path) -> Result<CertifiedKey> {
    let (chain_name, key_name) = (chain_file.display(), key_file.display());
    let chain = CertificateDer::pem_slice_iter(text::read(chain_file, MAX_PEM_BYTES)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("{chain_name} is not PEM (--tls-cert)"))?;
    ensure!(
        !chain.is_empty(),
        "{chain_name} holds no PEM certificate (--tls-cert)"
    );
    let key = PrivateKeyDer::from_pem_slice(text::read(key_file, MAX_PEM_BYTES)?.as_bytes())
        .with_context(|| format!("{key_name} holds no unencrypted PEM private key (--tls-key)"))?;
    CertifiedKey::from_der(chain, key, &provider()).with_context(|| {
        format!("the key in {key_name} cannot serve the certificate in {chain_name}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_self_made_certificate_keeps_its_pin() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::open(folder.path().join("state")).unwrap();
        let pin = |host| Tls::self_made(&state, host).unwrap().pin().unwrap();
        assert_eq!(pin("a.example"), pin("b.example"));
    }

    #[test]
    fn a_reload_takes_a_matching_pair_and_nothing_less() {
        let folder = tempfile::tempdir().unwrap();
        let chain = folder.path().join("chain.pem");
        let key = folder.path().join("key.pem");
        let [old, new] =
            [(); 2].map(|()| rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap());
        std::fs::write(&chain, old.cert.pem()).unwrap();
        std::fs::write(&key, old.signing_key.serialize_pem()).unwrap();
        let flags = TlsFlags {
            tls_cert: Some(chain.clone()),
            tls_key: Some(key.clone()),
        };
        let tls = flags.load().unwrap().unwrap();

        std::fs::write(&chain, new.cert.pem()).unwrap();
        assert!(tls.reload().unwrap_err().to_string().contains("key.pem"));
        assert_eq!(tls.pin().unwrap(), Pin::of(old.cert.der()).unwrap());

        std::fs::write(&key, new.signing_key.serialize_pem()).unwrap();
        assert!(tls.reload().unwrap());
        assert_eq!(tls.pin().unwrap(), Pin::of(new.cert.der()).unwrap());
    }
}
