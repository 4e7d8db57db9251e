//! Plain DNS to the recursive resolvers of a LAN, a VPN or a hotspot.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::{FutureExt, select_ok};
use hickory_proto::op::Message;
use hickory_proto::op::ResponseCode::{NXDomain, NoError, YXDomain};
use pdns_dns::message;
use tokio::time::{sleep, timeout};

use super::network::Network;
use crate::Error;

/// Datagrams for one question, over all of its servers.
const ATTEMPTS: u32 = 5;
const RETRY_DELAY: Duration = Duration::from_millis(700);
/// It leaves time to tell the stub.
const DEADLINE: Duration = Duration::from_secs(4);

/// Asks the servers in turn, repeating lost datagrams, until one has an answer.
pub async fn ask_resolvers(servers: &[SocketAddr], query: &Message) -> Result<Message, Error> {
    let network = &Network::default();
    // The resolvers of old routers and hotspots know no EDNS: they reject it, or stay silent.
    let mut plain = query.clone();
    plain.edns = None;
    let attempt = async |server: SocketAddr, turn: u32| {
        sleep(RETRY_DELAY * turn).await;
        let first = if turn + 1 == ATTEMPTS { &plain } else { query };
        let mut reply = network.udp_then_tcp(server, first, DEADLINE).await?;
        if first.edns.is_some() && message::rejects_edns(&reply) {
            reply = network.udp_then_tcp(server, &plain, DEADLINE).await?;
        }
        // A lone server would only say the same again.
        match servers.len() == 1 || matches!(reply.response_code, NoError | NXDomain | YXDomain) {
            true => Ok(reply),
            false => Err(Error::Message(message::Error::Mismatch)),
        }
    };
    if servers.is_empty() {
        return Err(pdns_https::Error::NoAddress.into());
    }
    let turns = servers.iter().copied().cycle().zip(0..ATTEMPTS);
    let attempts = turns.map(|(server, turn)| attempt(server, turn).boxed());
    Ok(timeout(DEADLINE, select_ok(attempts)).await??.0)
}
