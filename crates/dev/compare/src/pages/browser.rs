//! Loads pages in Chromium, through each resolver in turn.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};

use super::page::Page;
use super::web::Web;
use super::world::World;
use crate::contender::Contender;
use crate::host::shell;
use crate::report::progress;

/// Our namespaces make it root, for whom it has no sandbox. One certificate serves for every host.
const FLAGS: &str = "--headless --no-sandbox --ignore-certificate-errors --no-proxy-server --disable-gpu \
    --no-first-run --disable-sync --disable-extensions --disable-component-update \
    --disable-background-networking --disable-dev-shm-usage --password-store=basic";

/// The run has its own mounts and an empty `/run`, into which the file may be a link.
const USE_OWN_MACHINE: &str = r#"echo 'nameserver 127.0.0.1' > resolv.conf
    file=$(realpath -m /etc/resolv.conf)
    case $file in
    /run/*) install -D resolv.conf "$file" ;;
    *) mount --bind resolv.conf "$file" ;;
    esac"#;

/// For each contender, the milliseconds of each page.
pub(super) fn run(
    world: &World,
    web: &Web,
    pages: &[Page],
    contenders: &[Contender],
) -> Result<Vec<Vec<f64>>> {
    let network = &world.services.network;
    shell(network.folder(), USE_OWN_MACHINE)?;
    // The browser uses a DoH or ODoH client as it uses `pdns-proxy`: at port 53 of its own machine.
    for peer in contenders.iter().filter(|it| it.resolver.peer.is_some()) {
        let client = peer.client.clone();
        peer.user.serve(Ipv4Addr::LOCALHOST, move |query| {
            let client = client.clone();
            async move {
                let mut reply = client.exchange(&query).await?;
                reply.metadata.id = query.metadata.id;
                Ok(reply)
            }
        })?;
    }

    let load = |page: usize, contender: &Contender| {
        world.prepare(contender)?;
        let home = tempfile::tempdir_in(network.folder())?;
        let _chromium = contender.user.start(&format!(
            "env HOME={0} XDG_CONFIG_HOME={0} XDG_CACHE_HOME={0} chromium {FLAGS} \
             --user-data-dir={0}/profile {1}",
            home.path().display(),
            web.entrance(page)
        ))?;
        let what = || format!("{} through {}", pages[page].first(), contender.label);
        web.await_load().with_context(what)
    };
    // The first start reads Chromium from the disk, which a trial of one page need not mind.
    // A peer would keep the page's names.
    let proxy = contenders.iter().find(|it| it.resolver.peer.is_none());
    if let Some(proxy) = proxy.filter(|_| pages.len() > 1) {
        load(0, proxy)?;
    }

    let mut millis = vec![Vec::new(); contenders.len()];
    for &page in progress("pages in Chromium", &Vec::from_iter(0..pages.len())) {
        // Each goes first as often, since the machine's load drifts.
        for turn in (page..page + contenders.len()).map(|at| at % contenders.len()) {
            millis[turn].push(load(page, &contenders[turn])?);
        }
    }
    Ok(millis)
}
