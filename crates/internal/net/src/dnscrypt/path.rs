//! Exchanges with one server, through one relay.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use hickory_proto::op::Message;
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::message::{self, recursive_query};
use tokio::time::Instant;

use super::sealed::seal;
use super::{Certificate, Server};
use crate::{Error, Network};

const RELAY_MAGIC: [u8; 10] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0];
/// No reply may be longer than its query. With its headers this is the most that crosses every
/// link in one datagram, and so leaves room for nearly any signed answer.
const USUAL_BYTES: usize = 1088;
/// After a truncated reply: with its headers, just under the 4,096 that every relay takes.
const LARGE_BYTES: usize = 3968;
/// Beside its round trips, for a large query over TCP before a datagram joins in.
const STREAM_GRACE: Duration = Duration::from_millis(200);
/// Callers set shorter deadlines.
const LIMIT: Duration = Duration::from_secs(10);

/// How packets travel to the relay. From there on they are datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// From a new port each.
    Udp,
    /// On a new connection each.
    Tcp,
}

/// A relay, and a server behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    /// The only address that packets go to.
    pub relay: SocketAddr,
    /// Whom the relay passes them on to.
    pub server: Server,
}

/// What shows that a path works.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The server's.
    pub certificate: Certificate,
    /// The one that brought a reply first.
    pub carrier: Carrier,
    /// How long that reply took.
    pub time: Duration,
}

impl Path {
    /// Fetches the server's certificate, and tries it. TCP joins in after `head_start`.
    pub async fn open(
        &self,
        network: &Network,
        head_start: Duration,
        now: SystemTime,
    ) -> Result<Probe, Error> {
        let fetch = async |carrier| {
            let found = match self.certificate(network, carrier, USUAL_BYTES, now).await? {
                None => self.certificate(network, carrier, LARGE_BYTES, now).await?,
                found => found,
            };
            found.ok_or(Error::NoCertificate)
        };
        let certificate = either(fetch(Carrier::Udp), head_start, fetch(Carrier::Tcp)).await?;
        self.probe(network, &certificate, head_start).await
    }

    /// Asks a question that is the same for every user. TCP joins in after `head_start`.
    pub async fn probe(
        &self,
        network: &Network,
        certificate: &Certificate,
        head_start: Duration,
    ) -> Result<Probe, Error> {
        let query = recursive_query(&Name::root(), RecordType::SOA);
        let probe = async |carrier| {
            let start = Instant::now();
            self.ask(network, certificate, carrier, USUAL_BYTES, &query)
                .await?;
            Ok(Probe {
                certificate: certificate.clone(),
                carrier,
                time: start.elapsed(),
            })
        };
        either(probe(Carrier::Udp), head_start, probe(Carrier::Tcp)).await
    }

    /// Asks the server. After a truncated reply it asks once more, with all the room there is.
    pub async fn exchange(
        &self,
        network: &Network,
        probe: &Probe,
        query: &Message,
    ) -> Result<Message, Error> {
        let ask = |carrier, bytes| self.ask(network, &probe.certificate, carrier, bytes, query);
        let reply = ask(probe.carrier, USUAL_BYTES).await?;
        if !reply.truncation {
            return Ok(reply);
        }
        // Many home routers drop the fragments of a large datagram.
        let [stream, datagram] = [Carrier::Tcp, Carrier::Udp].map(|it| ask(it, LARGE_BYTES));
        either(stream, 3 * probe.time + STREAM_GRACE, datagram).await
    }

    async fn ask(
        &self,
        network: &Network,
        certificate: &Certificate,
        carrier: Carrier,
        bytes: usize,
        query: &Message,
    ) -> Result<Message, Error> {
        // Servers keep an answer for an hour or more, whatever its TTL, and find it by the query's
        // bytes. These make them ask their own upstream, which minds the TTL.
        let plain = padded(query, rand::random::<[u8; 8]>().into())?;
        let (packet, opener) = seal(certificate, &plain, bytes, &mut rand::rng());
        let reply = self.send(network, carrier, &packet, |it| opener.open(it));
        Ok(message::decode_reply(&reply.await?, query)?)
    }

    async fn certificate(
        &self,
        network: &Network,
        carrier: Carrier,
        bytes: usize,
        now: SystemTime,
    ) -> Result<Option<Certificate>, Error> {
        let query = recursive_query(&self.server.provider, RecordType::TXT);
        let query = padded(&query, vec![0; bytes])?;
        let read = |reply: &[u8]| {
            let is_ours = reply.starts_with(&query[..2]);
            is_ours.then(|| Certificate::best_in(reply, &self.server.key, now))
        };
        self.send(network, carrier, &query, read).await
    }

    async fn send<T>(
        &self,
        network: &Network,
        carrier: Carrier,
        packet: &[u8],
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, Error> {
        let port = self.server.address.port().to_be_bytes();
        let server = match self.server.address.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        let packet = [&RELAY_MAGIC[..], &server.octets(), &port, packet].concat();
        match carrier {
            Carrier::Udp => network.udp_bytes(self.relay, &packet, LIMIT, read).await,
            Carrier::Tcp => {
                let reply = network.tcp_bytes(self.relay, &packet, LIMIT).await?;
                Ok(read(&reply).ok_or(message::Error::Mismatch)?)
            }
        }
    }
}

/// The query's bytes, with a new id and this padding (RFC 7830).
fn padded(query: &Message, padding: Vec<u8>) -> Result<Vec<u8>, Error> {
    let mut query = query.clone();
    query.metadata.id = rand::random();
    let options = query.edns.get_or_insert_default().options_mut();
    options.insert(EdnsOption::Unknown(EdnsCode::Padding.into(), padding));
    Ok(message::encode(&query)?)
}

/// The first success. `second` begins when `first` has failed or has had its `head_start`.
async fn either<T, F>(first: F, head_start: Duration, second: F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let outcome = pdns_https::race([(Duration::ZERO, first), (head_start, second)]).await;
    outcome.map_err(|mut both| both.swap_remove(0))
}
