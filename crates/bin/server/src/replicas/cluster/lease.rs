//! Of the nodes that have the same list, one looks it up. Of all nodes, one renews learned names.
//!
//! A lease is its holder's id, and a byte that says whether the list is warm. If two nodes ever both
//! think that they hold it, the cost is only queries.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::kv::{Store, UpdateErrorKind};
use tokio::sync::watch;

use crate::holdings::{Holdings, Role};

/// A lease that is not extended for this long lapses, and another node takes it.
pub(super) const TERM: Duration = Duration::from_secs(5);
const EXTEND_INTERVAL: Duration = Duration::from_secs(1);

/// A list's key is its fingerprint.
const LEARNED_KEY: &str = "learned";

pub(super) async fn contend(
    leases: &Store,
    node: [u8; 8],
    holdings: &Holdings,
    mut caught_up: watch::Receiver<bool>,
) -> Result<Infallible> {
    caught_up.wait_for(|&caught_up| caught_up).await?;
    let duties = holdings.duties();
    let mut lists = duties.list();
    lists.mark_changed();
    let mut key = String::new();
    loop {
        if lists.has_changed()? {
            key = format!("{:032x}", lists.borrow_and_update().fingerprint());
        }
        let warm = *duties.warm().borrow();
        let role = match take(leases, &key, node, warm).await? {
            Role::Wait if lists.borrow().is_empty() => Role::Follow,
            role => role,
        };
        let duty =
            holdings.learns() && take(leases, LEARNED_KEY, node, true).await? == Role::Resolve;
        let before = duties.assign(role, duty);
        if role == Role::Resolve && before.0 != role {
            tracing::info!("this node looks up its list for the cluster");
        }
        if duty && !before.1 {
            tracing::info!("this node renews the learned names for the cluster");
        }
        tokio::time::sleep(EXTEND_INTERVAL).await;
    }
}

/// Takes or extends the lease under `key`, unless another node has it.
async fn take(leases: &Store, key: &str, node: [u8; 8], warm: bool) -> Result<Role> {
    let lease = leases.entry(key).await?;
    let (revision, value) = lease.map_or_else(Default::default, |it| (it.revision, it.value));
    match value.split_first_chunk() {
        Some((holder, [1])) if *holder != node => return Ok(Role::Follow),
        Some((holder, _)) if *holder != node => return Ok(Role::Wait),
        _ => {}
    }
    let value = [&node[..], &[u8::from(warm)]].concat();
    match leases.update(key, value.into(), revision).await {
        Ok(_) => Ok(Role::Resolve),
        Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(Role::Wait),
        Err(error) => Err(error.into()),
    }
}
