//! The devices' secret addresses. Each answers DoH, and shows a browser how to set the device up.
//! To everybody else the listener is an empty web server.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use maud::html;
use pdns_daemon::Tls;
use pdns_net::https::{Body, status, typed};
use pdns_net::{Limits, Listener};
use plist::{Dictionary, Value};
use ring::digest::{SHA256, digest};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::document;
use super::origin::Origin;
use crate::front::{Front, Visitor};
use crate::rules::Rules;
use crate::secret::Secret;

const DOH: &str = "dns-query";
const PROFILE: &str = "pdns.mobileconfig";
/// The whole internet can connect, so no one network gets many of the seats.
const CONNECTIONS_PER_CLIENT: usize = 32;

pub(crate) struct Away {
    pub(crate) origin: Origin,
    pub(crate) front: Arc<Front>,
    pub(crate) rules: Arc<Rules>,
}

impl Away {
    pub(crate) const IS_OFF: &str = "the proxy does not listen for devices that are away; add `listen-away = [\"0.0.0.0:443\"]` and a certificate to the configuration, and restart it";

    pub(crate) fn url(&self, secret: Secret) -> String {
        format!("{}/{secret}/{DOH}", self.origin.url())
    }

    pub(super) fn profile_url(&self, secret: Secret) -> String {
        format!("{}/{secret}/{PROFILE}", self.origin.url())
    }

    pub(crate) async fn serve(
        self: Arc<Self>,
        socket: TcpListener,
        tls: Tls,
        shutdown: CancellationToken,
    ) {
        let limits = Limits {
            connections_per_client: CONNECTIONS_PER_CLIENT,
            ..Limits::default()
        };
        let listener = Listener::new(self.front.clone(), limits, shutdown);
        let route = move |request: &Request<Body>| self.route(request);
        listener
            .https_routed(socket, tls.server_config(), route)
            .await;
    }

    /// Each request is judged anew, so a withdrawal ends an open connection's use too.
    fn route(&self, request: &Request<Body>) -> ControlFlow<Response<Bytes>, Arc<Visitor>> {
        let (rules, path) = (self.rules.current(), Secret::in_path(request.uri().path()));
        let found = path.and_then(|(secret, rest)| Some((rules.holder_of(secret)?, secret, rest)));
        let Some(((device, pass), secret, rest)) = found else {
            return Break(status(StatusCode::NOT_FOUND));
        };
        let (url, query) = (self.url(secret), request.uri().query().unwrap_or_default());
        let is_browsing = request.method() == Method::GET && !query.contains("dns=");
        match rest {
            DOH if is_browsing => Break(instructions(&device.name, &url)),
            DOH => {
                let front = self.front.clone();
                Continue(Arc::new(Visitor { front, pass }))
            }
            PROFILE => Break(match profile(&device.name, &url) {
                Ok(profile) => typed("application/x-apple-aspen-config", profile),
                Err(_) => status(StatusCode::INTERNAL_SERVER_ERROR),
            }),
            _ => Break(status(StatusCode::NOT_FOUND)),
        }
    }
}

fn instructions(device: &str, url: &str) -> Response<Bytes> {
    let content = html! {
        p { "With this address, " strong.name { (device) } " uses the house's proxy and keeps its own rules on any network. Keep it secret." }
        h2 { "iPhone, iPad or Mac" }
        p { "Download the profile in Safari. Then open Settings, and install it there." }
        p { a.button.primary href=(PROFILE) { "Download the profile" } }
        h2 { "Android, Windows or a browser" }
        p { "Enter the address as the provider of secure DNS, or of DNS over HTTPS. Android's own Private DNS cannot take it, so use the browser's setting or a DoH app." }
        p { code.address { (url) } }
    };
    document::notice("Set this device up", content)
}

/// Apple's configuration profile, with a payload of the type `com.apple.dnsSettings.managed`.
fn profile(device: &str, url: &str) -> Result<Vec<u8>> {
    let payload = |kind: &str, key: &str, content: Value| {
        // The same for each download, so that a second one replaces the first.
        let hash = digest(&SHA256, format!("{kind} {url}").as_bytes());
        let id = uuid::Builder::from_random_bytes(hash.as_ref()[..16].try_into()?).into_uuid();
        anyhow::Ok(Dictionary::from_iter([
            ("PayloadType", Value::from(kind)),
            ("PayloadVersion", 1.into()),
            ("PayloadIdentifier", format!("pdns.{id}").into()),
            ("PayloadUUID", id.to_string().into()),
            ("PayloadDisplayName", format!("PDNS for {device}").into()),
            (key, content),
        ]))
    };
    let settings = Dictionary::from_iter([("DNSProtocol", "HTTPS"), ("ServerURL", url)]);
    let dns = payload(
        "com.apple.dnsSettings.managed",
        "DNSSettings",
        settings.into(),
    )?;
    let mut profile = payload("Configuration", "PayloadContent", vec![dns.into()].into())?;
    // A Mac installs settings for DNS only for the whole system.
    profile.insert("PayloadScope".into(), "System".into());
    let mut bytes = Vec::new();
    Value::from(profile).to_writer_xml(&mut bytes)?;
    Ok(bytes)
}
