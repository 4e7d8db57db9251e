//! The bound on what one question may cost.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hickory_proto::rr::Name;

use crate::Reason;

/// Queries to zones. A cold chain of aliases over several glueless zones needs about sixty.
const MAX_STEPS: u32 = 160;
/// Lookups of name servers' addresses. It bounds what a huge referral can aim at a victim
/// (CVE-2020-12662).
const MAX_HOST_LOOKUPS: u32 = 32;
/// Of those, how many may find nothing.
const MAX_FAILED_HOST_LOOKUPS: u32 = 12;
/// Signature checks. It bounds what colliding key tags can cost (CVE-2023-50387).
const MAX_SIGNATURE_CHECKS: u32 = 200;
/// How many name servers may wait, each for the next one's address.
const MAX_DEPTH: usize = 6;

pub(crate) struct Budget {
    pub(crate) steps: Allowance,
    pub(crate) host_lookups: Allowance,
    pub(crate) failed_host_lookups: Allowance,
    pub(crate) signature_checks: Allowance,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            steps: Allowance(MAX_STEPS.into()),
            host_lookups: Allowance(MAX_HOST_LOOKUPS.into()),
            failed_host_lookups: Allowance(MAX_FAILED_HOST_LOOKUPS.into()),
            signature_checks: Allowance(MAX_SIGNATURE_CHECKS.into()),
        }
    }
}

pub(crate) struct Allowance(AtomicU32);

impl Allowance {
    pub(crate) fn spend(&self) -> Result<(), Reason> {
        let spent = self
            .0
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        spent.map(drop).map_err(|_| Reason::TooMuchWork)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

/// One branch of the work on a question.
#[derive(Clone)]
pub(crate) struct Work<'a> {
    pub(crate) budget: &'a Budget,
    /// The name servers whose addresses this branch is for.
    hosts: Vec<Name>,
    /// Servers that gave bogus data.
    pub(crate) avoid: Vec<IpAddr>,
    /// How many replies have failed validation.
    pub(crate) opinions: usize,
}

impl<'a> Work<'a> {
    pub(crate) fn new(budget: &'a Budget) -> Self {
        Self {
            budget,
            hosts: Vec::new(),
            avoid: Vec::new(),
            opinions: 0,
        }
    }

    /// A branch that looks up a name server, unless that would loop or cost too much.
    pub(crate) fn for_host(&self, host: &Name) -> Result<Self, Reason> {
        if self.hosts.len() >= MAX_DEPTH
            || self.hosts.contains(host)
            || self.budget.failed_host_lookups.is_spent()
        {
            return Err(Reason::TooMuchWork);
        }
        self.budget.host_lookups.spend()?;
        let hosts = self.hosts.iter().chain([host]).cloned().collect();
        Ok(Self {
            hosts,
            ..Self::new(self.budget)
        })
    }
}
