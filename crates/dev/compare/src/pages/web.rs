//! The web server of every host. Its pages load their hosts step by step, and report their own time.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http::{HeaderValue, Request, Response, header};
use pdns_net::bind_tcp;
use pdns_net::https::{Body, Server, ServerLimits, typed};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::page::Page;
use crate::capture::Role;
use crate::host::Host;
use crate::services::Services;

/// For the browser's start and the page together, on a busy machine.
const DEADLINE: Duration = Duration::from_secs(120);
/// The browser's start ends, and TCP falls idle, before the page is opened.
const PAUSE_MILLIS: u32 = 700;
const HEAD: &str = "<!doctype html><link rel=icon href=data:,>";
/// `performance.now()` counts from the start of the navigation, before the document's own lookup.
const LOADER: &str = "
    const tell = outcome => fetch('/done/' + encodeURIComponent(outcome));
    const get = host => fetch(`https://${host}/file`).catch(() => Promise.reject(host));
    (async () => { for (const step of steps) await Promise.all(step.map(get)); })()
        .then(() => tell(performance.now()), tell);";

pub(super) struct Web {
    host: Host,
    /// From each load, its milliseconds or the host that failed.
    outcomes: Receiver<String>,
}

impl Web {
    pub(super) fn start(services: &Services, pages: &[Page]) -> Result<Self> {
        let host = services.network.host(Role::Web)?;
        let tls = services.tls.server_config();
        let (pages, (sender, outcomes)) = (Arc::<[Page]>::from(pages), channel());
        let handler = move |_, request: Request<Body>| {
            let path = request.uri().path();
            if let Some(outcome) = path.strip_prefix("/done/") {
                // Nobody listens once a run has failed.
                let _ = sender.send(outcome.to_owned());
            }
            let mut response: Response<_> =
                typed("text/html", document(path, &pages).unwrap_or_default());
            let anyone = HeaderValue::from_static("*");
            (response.headers_mut()).insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, anyone);
            std::future::ready(response)
        };
        let listener = host.block_on(async { Ok(bind_tcp(([0; 4], 443).into())?) })?;
        host.runtime.spawn(async move {
            let server = Server::new(&tls, ServerLimits::default());
            server
                .serve(listener, handler, CancellationToken::new())
                .await;
        });
        Ok(Self { host, outcomes })
    }

    /// What to open for the page with this number. It needs no lookup, and leads on to the page.
    pub(super) fn entrance(&self, page: usize) -> String {
        format!("https://{}/start/{page}", self.host.address())
    }

    /// Waits until a page has loaded, and returns the milliseconds that it took.
    pub(super) fn await_load(&self) -> Result<f64> {
        let outcome = self.outcomes.recv_timeout(DEADLINE);
        let outcome = outcome.context("the page did not load")?;
        outcome
            .parse()
            .map_err(|_| anyhow!("the browser could not reach {outcome}"))
    }
}

fn document(path: &str, pages: &[Page]) -> Option<String> {
    let (kind, number) = path.rsplit_once('/')?;
    let page = pages.get(number.parse::<usize>().ok()?)?;
    let script = match kind {
        "/start" => {
            let url = format!("https://{}/page/{number}", page.first());
            format!("setTimeout(() => location = '{url}', {PAUSE_MILLIS})")
        }
        "/page" => format!("const steps = {};{LOADER}", json!(page.steps())),
        _ => return None,
    };
    Some(format!("{HEAD}<script>{script}</script>"))
}
