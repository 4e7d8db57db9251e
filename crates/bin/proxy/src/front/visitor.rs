//! A device that has come by its secret address.

use std::sync::Arc;

use pdns_net::{Handler, Immediate, Peer};

use super::Front;
use crate::clients::{Client, Pass};

/// It is answered as that device, whichever network it asks from.
pub(crate) struct Visitor {
    pub(crate) front: Arc<Front>,
    pub(crate) pass: Pass,
}

impl Visitor {
    fn at(&self, peer: Peer) -> Client {
        Client {
            pass: Some(self.pass),
            ..peer.address.ip().into()
        }
    }
}

impl Handler for Visitor {
    type Session = ();

    fn answer_now(&self, query: &[u8], peer: Peer, out: &mut Vec<u8>) -> Immediate {
        (self.front).reply_now(query, self.at(peer), peer.protocol, out)
    }

    async fn answer(self: Arc<Self>, query: Vec<u8>, peer: Peer, _: Arc<()>) -> Option<Vec<u8>> {
        let front = Arc::clone(&self.front);
        front.reply(query, self.at(peer), peer.protocol).await
    }
}
