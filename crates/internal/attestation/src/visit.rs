//! A client's side of one attested connection.
//!
//! After the handshake the client sends one byte. If that asks for evidence, the server sends some
//! that covers this connection. Then the connection carries the server's own protocol.

use std::sync::Arc;
use std::time::SystemTime;

use pdns_https::{Endpoint, Stream, Trust};
use pdns_net::{Error as Failure, channel_binding};
use rustls::AlertDescription::NoApplicationProtocol;
use rustls::Error::AlertReceived;
use rustls::version::TLS13;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::certificate::Attested;
use crate::chip::Vendors;
use crate::error::Error;
use crate::evidence::{Evidence, Identity, Testimony};

/// In ALPN.
pub(crate) const PROTOCOL: &[u8] = b"pdns-attested/1";
pub(crate) const SKIP_EVIDENCE: u8 = 0;
pub(crate) const WANT_EVIDENCE: u8 = 1;

/// A connection to a server whose name is checked, and on which nothing has been said.
pub struct Visit {
    stream: TlsStream<Box<dyn Stream>>,
    certificate: Attested,
    began: SystemTime,
}

impl Visit {
    /// Shakes hands with `server`. The caller sets the deadline, here and below.
    pub async fn begin(
        stream: Box<dyn Stream>,
        server: &Endpoint,
        trust: &Trust,
    ) -> Result<Self, Failure> {
        let name = server.server_name();
        let config = Trust::dangerously_anyone().tls_config(&[&TLS13], &[PROTOCOL]);
        let handshake = TlsConnector::from(Arc::new(config))
            .connect(name.clone(), stream)
            .await;
        let stream = handshake.map_err(|error| match pdns_https::Error::of_handshake(error) {
            pdns_https::Error::Tls(AlertReceived(NoApplicationProtocol)) => Error::Absent.into(),
            other => Failure::from(other),
        })?;
        let (_, connection) = stream.get_ref();
        let (Some(PROTOCOL), Some([attested, ordinary, authorities @ ..])) =
            (connection.alpn_protocol(), connection.peer_certificates())
        else {
            return Err(Error::Absent.into());
        };
        let certificate = Attested::parse(attested)?;
        trust.verify(ordinary, authorities, &name)?;
        certificate.check_endorsement(ordinary)?;
        Ok(Self {
            stream,
            certificate,
            began: trust.now(),
        })
    }

    /// The key that the server holds, and its claims, which nothing has proven yet.
    pub fn identity(&self) -> Identity {
        Identity {
            key: self.certificate.key,
            claims: self.certificate.evidence.claims.clone(),
        }
    }

    /// Verifies the certificate's evidence, and then evidence that is made for this connection.
    pub async fn prove(
        mut self,
        vendors: &Vendors,
    ) -> Result<(Box<dyn Stream>, Testimony), Failure> {
        // Asked first, so that the server's chip works while we do.
        self.say(WANT_EVIDENCE).await?;
        let Attested { key, evidence, .. } = self.certificate;
        evidence.verify(key, None, vendors, self.began.max(SystemTime::now()))?;

        let binding = channel_binding(self.stream.get_ref().1)?;
        let withheld = |_| Error::Withheld;
        let mut bytes = vec![0; self.stream.read_u16().await.map_err(withheld)?.into()];
        self.stream.read_exact(&mut bytes).await.map_err(withheld)?;
        let fresh = Evidence {
            collateral: evidence.collateral,
            ..Evidence::parse(&bytes)?
        };
        let now = self.began.max(SystemTime::now());
        let testimony = fresh.verify(key, Some(&binding), vendors, now)?;
        Ok((Box::new(self.stream), testimony))
    }

    /// Goes on without evidence, for a caller who has a verdict on the [`identity`](Self::identity).
    pub(crate) async fn skip(mut self) -> Result<Box<dyn Stream>, Failure> {
        self.say(SKIP_EVIDENCE).await?;
        Ok(Box::new(self.stream))
    }

    async fn say(&mut self, wish: u8) -> std::io::Result<()> {
        self.stream.write_u8(wish).await?;
        self.stream.flush().await
    }
}
