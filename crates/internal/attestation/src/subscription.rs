//! Keeping the attestation service's list.
//!
//! The request has no parameters, and only the clock decides when it is made. So the service
//! learns neither which servers a client uses nor when.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pdns_daemon::StateDir;
use pdns_https::{Dialer, Endpoint, Trust};
use pdns_net::Error as Failure;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::chip::Vendors;
use crate::error::Error;
use crate::key::PublicKey;
use crate::list::List;
use crate::visit::Visit;

/// Where the service gives its list.
pub const LIST_PATH: &str = "/v1/list";
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
/// Doubles with each failure in a row.
const RETRY: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(15);
/// Timers stand still while a machine sleeps, so the clock is read this often.
const GLANCE: Duration = Duration::from_secs(1);

/// One service, and its latest list.
pub struct Subscription {
    service: Endpoint,
    publisher: PublicKey,
    trust: Trust,
    state: Option<StateDir>,
    latest: watch::Sender<Latest>,
}

#[derive(Default)]
struct Latest {
    list: Option<Arc<List>>,
    /// Why the last fetch failed.
    failure: Option<String>,
}

impl Latest {
    fn in_force(&self, now: SystemTime) -> Result<Arc<List>, Error> {
        let list = self.list.clone().filter(|it| it.check_time(now).is_ok());
        let reason = self.failure.as_deref().unwrap_or("it has not answered yet");
        list.ok_or_else(|| Error::NoList(reason.into()))
    }
}

impl Subscription {
    /// One with no list yet. In `state` it keeps the references' highest number, so that a restart
    /// does not let older ones in.
    pub fn new(
        service: Endpoint,
        publisher: PublicKey,
        trust: Trust,
        state: Option<StateDir>,
    ) -> Self {
        Self {
            service,
            publisher,
            trust,
            state,
            latest: watch::Sender::default(),
        }
    }

    /// The service.
    pub fn service(&self) -> &Endpoint {
        &self.service
    }

    /// Fetches the list now and halfway through each one's life, for ever, and reports each outcome.
    pub async fn keep_fresh(&self, dialer: &Dialer, mut report: impl FnMut(Result<(), &Failure>)) {
        let mut retry = *RETRY.start();
        loop {
            let fetched = self.refresh(dialer).await;
            report(fetched.as_ref().map(drop));
            let pause = match fetched {
                Ok(list) => {
                    retry = *RETRY.start();
                    let left = list.expires().duration_since(SystemTime::now());
                    left.unwrap_or_default() / 2
                }
                Err(_) => {
                    retry = (2 * retry).min(*RETRY.end());
                    retry
                }
            };
            let since = SystemTime::now();
            sleep(GLANCE).await;
            while since.elapsed().is_ok_and(|elapsed| elapsed < pause) {
                sleep(GLANCE).await;
            }
        }
    }

    /// Fetches the list once. After a failure the earlier one stays until it expires.
    pub async fn refresh(&self, dialer: &Dialer) -> Result<Arc<List>, Failure> {
        let fetched = timeout(FETCH_TIMEOUT, self.fetch(dialer))
            .await
            .unwrap_or(Err(Failure::Timeout));
        self.latest.send_modify(|latest| match &fetched {
            Ok(list) => (latest.list, latest.failure) = (Some(Arc::clone(list)), None),
            Err(error) => latest.failure = Some(error.to_string()),
        });
        fetched
    }

    pub(crate) fn list(&self, now: SystemTime) -> Result<Arc<List>, Error> {
        self.latest.borrow().in_force(now)
    }

    /// Waits until there is a list in force, or a reason why not.
    pub(crate) async fn settled(&self) {
        let is_settled =
            |latest: &Latest| latest.failure.is_some() || latest.in_force(self.trust.now()).is_ok();
        let _ = self.latest.subscribe().wait_for(is_settled).await;
    }

    async fn fetch(&self, dialer: &Dialer) -> Result<Arc<List>, Failure> {
        let stream = dialer.dial(&self.service).await?;
        let visit = Visit::begin(stream, &self.service, &self.trust).await?;
        let (stream, service) = visit.prove(&Vendors::default()).await?;
        let connection = pdns_https::Connection::over_tls(stream, &self.service).await?;
        let response = connection.get(LIST_PATH, List::MAX_BYTES).await?;
        if !response.status().is_success() {
            return Err(pdns_https::Error::Status(response.status()).into());
        }
        let list = List::verify(response.body(), &service, self.publisher, self.trust.now())?;
        if let Some(earlier) = &self.latest.borrow().list {
            list.check_follows(earlier)?;
        }
        self.check_against_state(&list)?;
        Ok(Arc::new(list))
    }

    /// The file is named for its version and the publisher, and holds one number.
    fn check_against_state(&self, list: &List) -> Result<(), Error> {
        let Some(state) = &self.state else {
            return Ok(());
        };
        let (name, number) = (
            format!("references-1-{}", self.publisher),
            list.references().number(),
        );
        let forgetful = |error: anyhow::Error| {
            tracing::warn!("{error:#}; after a restart, older references may be believed")
        };
        let kept = state.read(&name).map_err(forgetful).unwrap_or_default();
        let seen = kept.map_or(Ok(0), |bytes| {
            String::from_utf8_lossy(&bytes).trim().parse()
        });
        let seen = seen.unwrap_or_else(|error| {
            state.set_aside(&name, &error).unwrap_or_else(forgetful);
            0
        });
        list.references().check_number(seen)?;
        // A one-off `query` creates no state folder.
        if number > seen && state.path().exists() {
            state
                .write(&name, format!("{number}\n").as_bytes())
                .unwrap_or_else(forgetful);
        }
        Ok(())
    }
}
