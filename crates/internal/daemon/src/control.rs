//! The socket in the state folder through which a program's own user reaches it. Each connection
//! carries a request of one line, and a reply.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use interprocess::local_socket::tokio::{Listener, Stream, prelude::*};
use pdns_net::{Accept, Seats, accept_each};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::os;

const SOCKET: &str = "control.sock";
/// Holds the largest answer as text.
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
/// Longer than any lookup.
const DEADLINE: Duration = Duration::from_secs(40);
const MAX_CONNECTIONS: usize = 32;

/// Whether a program has left a socket in `folder`.
pub(crate) fn is_in(folder: &Path) -> bool {
    os::has_socket(folder, SOCKET)
}

/// Sends a request to the program whose state is in `folder`, and returns the reply.
pub async fn send(folder: &Path, request: &str) -> Result<String> {
    let mut stream = os::connect(folder, SOCKET).await.with_context(|| {
        let socket = folder.join(SOCKET);
        format!("cannot reach a running program at {}; start one, or give its --state-dir or --config and be its user or root", socket.display())
    })?;
    let mut reply = String::new();
    let exchange = async {
        stream.write_all(format!("{request}\n").as_bytes()).await?;
        let mut stream = stream.take(MAX_MESSAGE_BYTES);
        stream.read_to_string(&mut reply).await
    };
    let read = timeout(DEADLINE, exchange).await;
    let read = read.context("the running program does not reply")?;
    ensure!(
        read.is_ok_and(|bytes| bytes > 0),
        "the running program hung up; be its user or root"
    );
    Ok(reply)
}

/// The listening socket. Its file is removed when it is dropped.
pub struct Control {
    listener: Listener,
    _folder: Option<File>,
}

impl Control {
    /// Takes the place of a dead program's socket, but not of a live one's.
    pub async fn bind(folder: &Path) -> Result<Self> {
        ensure!(
            os::connect(folder, SOCKET).await.is_err(),
            "another program is running with the state folder {}; stop it, or give another --state-dir",
            folder.display()
        );
        let (listener, _folder) = os::listen(folder, SOCKET)
            .with_context(|| format!("cannot create {}", folder.join(SOCKET).display()))?;
        Ok(Self { listener, _folder })
    }

    /// Replies to each request, for ever.
    pub async fn serve<F>(self, reply: impl Fn(String) -> F + Clone + Send + 'static)
    where
        F: Future<Output = String> + Send,
    {
        let seats = Seats::new(MAX_CONNECTIONS, MAX_CONNECTIONS);
        let admit = move |stream: Stream| {
            let seat = seats.take(());
            let (seat, reply) = (seat.filter(|_| os::is_owner(&stream))?, reply.clone());
            let converse = async move {
                let mut reader = BufReader::new(&stream).take(MAX_MESSAGE_BYTES);
                let mut line = String::new();
                reader.read_line(&mut line).await?;
                let reply = reply(line);
                (&stream).write_all(reply.await.as_bytes()).await
            };
            Some(seat.during(timeout(DEADLINE, converse).map(drop)))
        };
        accept_each(self, &CancellationToken::new(), admit).await;
    }
}

impl Accept for Control {
    type Connection = Stream;

    async fn next(&self) -> io::Result<Stream> {
        self.listener.accept().await
    }
}
