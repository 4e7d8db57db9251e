//! Lets a browser use a DoH or ODoH client as it uses `pdns-proxy`: at port 53 of its own machine.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use hickory_proto::op::Message;
use tokio::net::UdpSocket;

use crate::contender::{Client, Contender};

/// It serves for as long as the contender lives.
pub(super) fn start(contender: &Contender) -> Result<()> {
    let socket = contender.run(async { Ok(UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)).await?) })?;
    (contender.runtime).spawn(serve(Arc::new(socket), Arc::clone(&contender.client)));
    Ok(())
}

async fn serve(socket: Arc<UdpSocket>, client: Arc<Client>) -> Result<()> {
    let mut buffer = [0; 1500];
    loop {
        let (length, asker) = socket.recv_from(&mut buffer).await?;
        let (query, socket, client) = (
            Message::from_vec(&buffer[..length]),
            socket.clone(),
            client.clone(),
        );
        // A question that fails goes unanswered, and the page then reports its host.
        tokio::spawn(async move {
            let query = query?;
            let mut reply = client.exchange(&query).await?;
            reply.metadata.id = query.metadata.id;
            anyhow::Ok(socket.send_to(&reply.to_vec()?, asker).await?)
        });
    }
}
