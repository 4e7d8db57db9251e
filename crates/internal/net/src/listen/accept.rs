//! The one loop that accepts connections.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Seats;

/// When `accept` fails the process is out of files, and retrying at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A socket that connections arrive at.
pub trait Accept {
    /// One of them.
    type Connection;

    /// Waits for the next. Cancelling it loses none.
    fn next(&self) -> impl Future<Output = io::Result<Self::Connection>> + Send;
}

impl Accept for TcpListener {
    type Connection = (TcpStream, SocketAddr);

    async fn next(&self) -> io::Result<Self::Connection> {
        let (stream, peer) = self.accept().await?;
        // It fails only for a connection that is gone, which its first read then shows.
        let _ = stream.set_nodelay(true);
        Ok((stream, peer))
    }
}

/// Runs a task for each connection that `admit` gives one, and closes the others. At `shutdown` it
/// closes the socket, and waits for the tasks.
pub async fn accept_each<L: Accept, F: Future<Output = ()> + Send + 'static>(
    listener: L,
    shutdown: &CancellationToken,
    admit: impl Fn(L::Connection) -> Option<F>,
) {
    let mut tasks = JoinSet::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.next()).await {
        while tasks.try_join_next().is_some() {}
        match accepted.map(&admit) {
            Ok(task) => tasks.extend(task),
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}

/// [`accept_each`] for TCP, admitting those who find a seat.
pub async fn accept_seated<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    seats: Seats,
    shutdown: &CancellationToken,
    serve: impl Fn(TcpStream, SocketAddr) -> F,
) {
    let admit = |(stream, peer): (_, SocketAddr)| {
        let seat = seats.take(peer.ip().into())?;
        Some(seat.during(serve(stream, peer)))
    };
    accept_each(listener, shutdown, admit).await;
}
