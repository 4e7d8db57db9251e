//! Which of a route's servers is asked.
//!
//! Connections are raced, since opening one tells a server no name. Queries never are: a second
//! server hears a name only once the first has failed to answer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::timeout;

/// How long one server's connection is waited for before the next is opened too.
const HEAD_START: Duration = Duration::from_secs(1);

/// Keeps to one server until it fails. Servers are known by their places in the user's list.
#[derive(Default)]
pub(super) struct Failover {
    current: AtomicUsize,
}

impl Failover {
    /// The first answer from `count` servers, of which there is at least one, or the last error.
    pub(super) async fn ask<T, E, C, X>(
        &self,
        count: usize,
        connect: impl Fn(usize) -> C,
        exchange: impl Fn(usize) -> X,
    ) -> Result<T, E>
    where
        C: Future<Output = Result<(), E>>,
        X: Future<Output = Result<T, E>>,
    {
        let first = self.current.load(Ordering::Relaxed);
        let mut left = Vec::from_iter((0..count).map(|step| (first + step) % count));
        loop {
            let server = first_to_connect(&left, &connect).await?;
            self.current.store(server, Ordering::Relaxed);
            let outcome = exchange(server).await;
            left.retain(|&other| other != server);
            match (&outcome, left.first()) {
                // Stored now, since the caller's deadline may come before the next answer.
                (Err(_), Some(&next)) => self.current.store(next, Ordering::Relaxed),
                _ => return outcome,
            }
        }
    }
}

async fn first_to_connect<E, C: Future<Output = Result<(), E>>>(
    servers: &[usize],
    connect: &impl Fn(usize) -> C,
) -> Result<usize, E> {
    let (mut untried, mut attempts) = (servers.iter(), FuturesUnordered::new());
    loop {
        if let Some(&server) = untried.next() {
            attempts.push(async move { connect(server).await.map(|()| server) });
        }
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(server))) => return Ok(server),
            Ok(Some(Err(error))) if attempts.is_empty() && untried.len() == 0 => return Err(error),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Conduct {
        Works,
        RefusesConnections,
        NeverConnects,
        AnswersSlowly,
        FailsQueries,
    }
    use Conduct::*;

    /// Who answered, and who heard the name.
    async fn ask(failover: &Failover, servers: &[Conduct]) -> (Option<usize>, Vec<usize>) {
        let heard = Mutex::new(Vec::new());
        let connect = async |server: usize| match servers[server] {
            RefusesConnections => Err(()),
            NeverConnects => std::future::pending().await,
            _ => Ok(()),
        };
        let exchange = async |server: usize| {
            heard.lock().push(server);
            if servers[server] == AnswersSlowly {
                sleep(5 * HEAD_START).await;
            }
            (servers[server] != FailsQueries)
                .then_some(server)
                .ok_or(())
        };
        let answer = failover.ask(servers.len(), connect, exchange).await;
        (answer.ok(), heard.into_inner())
    }

    /// Threat model: no proof, no query.
    #[tokio::test(start_paused = true)]
    async fn a_second_server_hears_a_name_only_once_the_first_has_failed() {
        for (servers, answered, heard) in [
            (&[Works, Works][..], Some(0), &[0][..]),
            (&[AnswersSlowly, Works], Some(0), &[0]),
            (&[RefusesConnections, NeverConnects, Works], Some(2), &[2]),
            (&[FailsQueries, Works], Some(1), &[0, 1]),
            (
                &[FailsQueries, RefusesConnections, FailsQueries],
                None,
                &[0, 2],
            ),
        ] {
            assert_eq!(
                ask(&Failover::default(), servers).await,
                (answered, heard.into())
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_server_that_took_over_is_kept_until_it_fails_too() {
        let failover = Failover::default();
        ask(&failover, &[RefusesConnections, Works]).await;
        assert_eq!(ask(&failover, &[Works, Works]).await.1, [1]);
        assert_eq!(ask(&failover, &[Works, RefusesConnections]).await.1, [0]);
    }
}
