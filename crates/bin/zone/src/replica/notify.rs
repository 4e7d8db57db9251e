//! Tells a secondary of each new serial (RFC 1996).

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hickory_proto::op::{OpCode, ResponseCode};
use hickory_proto::rr::RecordType;
use pdns_dns::message;
use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

use super::shared::Replica;

const PAUSE: Duration = Duration::from_secs(2);
/// After these, the secondary learns of the serial from the next one or by its own timer.
const ATTEMPTS: usize = 5;

/// A secondary knows its primary by the address, so the message leaves from one of `own`.
pub(crate) async fn notify(replica: Arc<Replica>, own: Vec<IpAddr>, secondary: SocketAddr) {
    let target = secondary.ip();
    let source = own.into_iter().find(|it| {
        !it.is_unspecified()
            && (it.is_ipv4(), it.is_loopback()) == (target.is_ipv4(), target.is_loopback())
    });
    let mut serial = replica.serial.subscribe();
    while serial.changed().await.is_ok() {
        for attempt in 1..=ATTEMPTS {
            if serial.borrow_and_update().is_none() {
                break;
            }
            let Err(error) = exchange(&replica, source, secondary).await else {
                break;
            };
            if attempt < ATTEMPTS {
                sleep(PAUSE / 2).await;
            } else {
                tracing::warn!("--notify {secondary} does not accept the news: {error}");
            }
        }
    }
}

async fn exchange(replica: &Replica, source: Option<IpAddr>, secondary: SocketAddr) -> Result<()> {
    let mut query = message::query(&replica.group.apex.name(), RecordType::SOA, None);
    query.metadata.id = rand::random();
    query.metadata.op_code = OpCode::Notify;
    query.metadata.authoritative = true;
    let socket = match source {
        Some(source) => UdpSocket::bind((source, 0)).await?,
        None => UdpSocket::from_std(pdns_net::bind_toward(secondary)?)?,
    };
    socket.connect(secondary).await?;
    socket.send(&message::encode(&query)?).await?;
    let mut reply = [0; 512];
    let length = timeout(PAUSE, socket.recv(&mut reply)).await;
    let length = length.context("timed out")??;
    match message::decode_reply(&reply[..length], &query)?.response_code {
        ResponseCode::NoError => Ok(()),
        code => bail!("it says {code}; check its allow-notify"),
    }
}
