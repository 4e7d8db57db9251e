//! The first of several ways to a server that works.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::tcp::connect;
use crate::{Endpoint, Error};

/// How long one address is tried before the next joins in (RFC 8305 §5).
const ADDRESS_DELAY: Duration = Duration::from_millis(250);
/// How long the known addresses are tried before the host is looked up.
const LOOKUP_DELAY: Duration = Duration::from_secs(2);
/// TCP repeats its first packet ever more rarely, and would miss a network's return by seconds.
const REDIAL: Duration = Duration::from_millis(700);

/// The first success, or else every failure, in the order of `attempts`.
///
/// The first attempt begins at once. Each other begins when one before it fails, or after the
/// delay that comes with it (RFC 8305 §5).
pub async fn race<T, E>(
    attempts: impl IntoIterator<Item = (Duration, impl Future<Output = Result<T, E>>)>,
) -> Result<T, Vec<E>> {
    let mut waiting = attempts.into_iter().enumerate().peekable();
    let (mut begun, mut failures) = (FuturesUnordered::new(), BTreeMap::new());
    loop {
        if let Some((place, (_, attempt))) = waiting.next() {
            begun.push(attempt.map(move |outcome| (place, outcome)));
        }
        let delay = waiting.peek().map_or(Duration::MAX, |(_, next)| next.0);
        match timeout(delay, begun.next()).await {
            Ok(Some((_, Ok(found)))) => return Ok(found),
            Ok(Some((place, Err(error)))) => drop(failures.insert(place, error)),
            Ok(None) => return Err(failures.into_values().collect()),
            Err(_) => {}
        }
    }
}

pub(crate) async fn first_to_work<T, F: Future<Output = Result<T, Error>>>(
    ways: Vec<Endpoint>,
    attempt: impl Fn(Endpoint) -> F,
) -> Result<T, Error> {
    let delay = |way: &Endpoint| way.address().map_or(LOOKUP_DELAY, |_| ADDRESS_DELAY);
    let attempts = Vec::from_iter(ways.into_iter().map(|way| (delay(&way), attempt(way))));
    // A refused certificate says more than an address that did not answer.
    let weight = |error: &Error| match error {
        Error::NoAddress => 0,
        Error::Certificate(_) => 2,
        _ => 1,
    };
    let telling = |failures: Vec<_>| failures.into_iter().max_by_key(weight);
    (race(attempts).await).map_err(|failures| telling(failures).unwrap_or(Error::NoAddress))
}

/// Connects, and while nothing comes back also begins afresh. The caller sets the deadline.
pub(crate) async fn insist(server: SocketAddr) -> io::Result<TcpStream> {
    let again = async {
        sleep(REDIAL).await;
        loop {
            if let Ok(outcome) = timeout(REDIAL, connect(server)).await {
                return outcome;
            }
        }
    };
    tokio::select! {
        outcome = connect(server) => outcome,
        outcome = again => outcome,
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_name_is_looked_up_only_when_the_addresses_fail_or_stay_silent() {
        // The last byte says whether an address works, refuses or stays silent.
        let attempt = async |way: Endpoint| match way.to_string().pop() {
            Some('2') => Err(Error::Timeout),
            Some('3') => std::future::pending().await,
            _ => Ok(way.address().is_none()),
        };
        for (addresses, wanted, millis) in [
            ("::1,::2,lookup", Some(false), 0),
            ("::2,::3,::1,lookup", Some(false), 250),
            ("::2,lookup", Some(true), 0),
            ("::3,lookup", Some(true), 2000),
            ("::2", None, 0),
        ] {
            let server: Endpoint = format!("https://pir.example={addresses}").parse().unwrap();
            let start = Instant::now();
            let by_name = first_to_work(server.ways().collect(), attempt).await.ok();
            assert_eq!((by_name, start.elapsed().as_millis()), (wanted, millis));
        }
    }
}
