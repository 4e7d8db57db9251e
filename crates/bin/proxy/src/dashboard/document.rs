//! A page as it is sent. It holds its own style, so that one without the token can be read too.

use std::sync::LazyLock;

use bytes::Bytes;
use data_encoding::BASE64;
use http::Response;
use http::header::{self, HeaderValue};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use pdns_net::https::typed;
use ring::digest::{SHA256, digest};

/// A browser hashes it with Unix's line ends, whichever the checkout has.
static STYLE: LazyLock<String> = LazyLock::new(|| include_str!("style.css").replace('\r', ""));
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = BASE64.encode(digest(&SHA256, STYLE.as_bytes()).as_ref());
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub(super) fn page(title: &str, body: Markup) -> Response<Bytes> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · PDNS" }
                link rel="icon" href=(icon());
                style { (PreEscaped(&*STYLE)) }
            }
            body { (body) }
        }
    };
    let mut response = typed("text/html; charset=utf-8", page.into_string());
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY.as_str()),
        // The address holds the token. Under `no-referrer` a form would not name its origin.
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

/// A page for whoever is not inside the dashboard.
pub(super) fn notice(title: &str, content: Markup) -> Response<Bytes> {
    let body = html! {
        header { (brand()) }
        main { section.card.narrow { h1 { (title) } (content) } }
    };
    page(title, body)
}

pub(super) fn brand() -> Markup {
    html! { span.brand { img src=(icon()) alt="" width="28" height="28"; "PDNS" } }
}

/// The address of a picture that is part of the page.
pub(super) fn picture(svg: &str) -> String {
    format!(
        "data:image/svg+xml;base64,{}",
        BASE64.encode(svg.as_bytes())
    )
}

fn icon() -> String {
    picture(include_str!("icon.svg"))
}
