//! What stands between a client's queries and a server that has not proven itself.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use pdns_https::{Endpoint, Stream, Trust};
use pdns_net::{Belief, Error as Failure, Handshake, Secured};

use crate::chip::Vendors;
use crate::claims::Role;
use crate::error::Error;
use crate::evidence::{Identity, Testimony};
use crate::policy::Policy;
use crate::subscription::Subscription;
use crate::visit::Visit;

/// How long evidence speaks for a server, by the wall clock. Then it is asked for again.
const EVIDENCE_LIFETIME: Duration = Duration::from_secs(600);

/// A [`Handshake`] that admits a server which the user's policy or the service's list accepts.
#[derive(Clone)]
pub struct Guard {
    role: Role,
    trust: Trust,
    vendors: Vendors,
    policy: Option<Arc<Policy>>,
    subscription: Option<Arc<Subscription>>,
}

/// Why a server was admitted.
enum Ground {
    Verdict(Identity),
    /// And when it was given.
    Evidence(Testimony, SystemTime),
}

impl Guard {
    /// One that admits nobody yet. A server must have this role, and a name that `trust` believes.
    pub fn new(role: Role, trust: Trust) -> Self {
        Self {
            role,
            trust,
            vendors: Vendors::default(),
            policy: None,
            subscription: None,
        }
    }

    /// Admits what `policy` accepts.
    #[must_use]
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = Some(policy.into());
        self
    }

    /// Admits what the service's current list accepts. The caller keeps that fresh.
    #[must_use]
    pub fn subscription(mut self, subscription: Arc<Subscription>) -> Self {
        self.subscription = Some(subscription);
        self
    }

    /// Believes other makers' roots.
    #[must_use]
    pub fn vendors(self, vendors: Vendors) -> Self {
        Self { vendors, ..self }
    }

    fn judge(&self, ground: &Ground, now: SystemTime) -> Result<(), Error> {
        ground.identity().claims.check_role(self.role)?;
        let list = self.subscription.as_ref().map(|it| it.list(now));
        match ground {
            Ground::Verdict(identity) => match list.transpose()? {
                Some(list) if list.vouches_for(identity) => Ok(()),
                _ => Err(Error::Withdrawn),
            },
            Ground::Evidence(testimony, given) => {
                let age = now
                    .duration_since(*given)
                    .unwrap_or_else(|ahead| ahead.duration());
                if age > EVIDENCE_LIFETIME {
                    return Err(Error::Expired("the server's evidence"));
                }
                let own = self.policy.clone().unwrap_or_default();
                match (own.judge(testimony), list) {
                    (Err(_), Some(list)) => list?.references().policy().judge(testimony),
                    (judged, _) => judged,
                }
            }
        }
    }

    async fn admit(&self, stream: Box<dyn Stream>, server: &Endpoint) -> Result<Secured, Failure> {
        let visit = Visit::begin(stream, server, &self.trust).await?;
        let verdict = Ground::Verdict(visit.identity());
        let (stream, ground) = match self.judge(&verdict, self.trust.now()) {
            Ok(()) => (visit.skip().await?, verdict),
            Err(_) => {
                let (stream, testimony) = visit.prove(&self.vendors).await?;
                (stream, Ground::Evidence(testimony, self.trust.now()))
            }
        };
        // At the start and after sleep the list is still on its way.
        if let (Err(Error::NoList(_)), Some(subscription)) =
            (self.judge(&ground, self.trust.now()), &self.subscription)
        {
            subscription.settled().await;
        }
        let (guard, odoh_configs) = (self.clone(), ground.identity().claims.odoh_keys());
        let belief = Belief::new(move || Ok(guard.judge(&ground, guard.trust.now())?));
        belief.check()?;
        Ok(Secured {
            stream,
            belief,
            odoh_configs,
        })
    }
}

impl Ground {
    fn identity(&self) -> &Identity {
        match self {
            Self::Verdict(identity) | Self::Evidence(Testimony { identity, .. }, _) => identity,
        }
    }
}

impl Handshake for Guard {
    fn secure<'a>(
        &'a self,
        stream: Box<dyn Stream>,
        server: &'a Endpoint,
    ) -> BoxFuture<'a, Result<Secured, Failure>> {
        Box::pin(self.admit(stream, server))
    }
}
