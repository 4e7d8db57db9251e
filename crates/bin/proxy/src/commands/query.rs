//! One lookup, explained.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::text::name_to_text;
use tokio::time::timeout;

use super::args::Args;
use super::control::{Request, ask};
use super::report::Lookup;
use super::settings;

/// How long the command stays for the hot list before, and for a push request after.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) async fn run(
    args: &Args,
    name: &Name,
    kind: RecordType,
    from: IpAddr,
) -> Result<Lookup> {
    if args.server.is_empty() {
        let (name, kind) = (name_to_text(name), kind.into());
        let lookup = ask(args, Request::Query { name, kind, from }).await;
        return lookup.context("without --server, query asks the running proxy");
    }
    let (resolver, driver) = settings::resolver(args).await?;
    let is_public = resolver.may_be_public(from, &name.to_lowercase(), kind);
    let as_new_user = async {
        // Setting up is no part of the lookup's time. Its errors are logged, and lead to an outage.
        if is_public {
            let mut condition = resolver.condition();
            let _ = condition.wait_for(|it| it.ready || it.given_up).await;
            let hot_list = condition.wait_for(|it| it.hot_list_tried || it.given_up);
            let _ = timeout(PATIENCE, hot_list).await;
        }
        let lookup = Lookup::make(&resolver, from, name, kind).await;
        let _ = timeout(PATIENCE, resolver.miss().finish()).await;
        lookup
    };
    tokio::select! {
        lookup = as_new_user => Ok(lookup),
        () = driver.run(), if is_public => bail!("the private path has died"),
        () = resolver.miss().maintain() => bail!("the route for misses has died"),
    }
}
