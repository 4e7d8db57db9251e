//! The web page. It is HTML and one style sheet, with no script: a name is only ever text in it.

mod action;
mod activity;
mod chart;
mod door;
mod frame;
mod overview;
mod rules;

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use pdns_net::https::{status, typed};
use pdns_net::plain_http;
use tokio::net::TcpListener;
use tokio::task::block_in_place;

pub(crate) use self::door::Door;
use self::frame::{Notice, Page, View};
use crate::front::Front;
use crate::observe::Observer;
use crate::rules::Rules;
use crate::upkeep::Upkeep;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // The address holds the token. Under `no-referrer` a form would not name its origin.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(crate) struct Dashboard {
    pub(crate) door: Arc<Door>,
    pub(crate) upkeep: Arc<Upkeep>,
    pub(crate) front: Arc<Front>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) observer: Arc<Observer>,
}

impl Dashboard {
    /// Serves for ever.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let respond = move |peer, request| {
            let dashboard = Arc::clone(&self);
            async move {
                // A search of a long log takes a while.
                let mut response = block_in_place(|| dashboard.respond(peer, &request));
                let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
                response.headers_mut().extend(headers);
                response
            }
        };
        plain_http::serve(listener, respond).await;
    }

    fn respond(&self, peer: SocketAddr, request: &Request<Bytes>) -> Response<Bytes> {
        let admitted = match self.front.serves(peer.ip()) {
            true => self.door.admit(request),
            false => Err("This device is outside --allow-client, or inside --deny-client.\n"),
        };
        let page = match admitted {
            Err(reason) => {
                let reason = typed("text/plain; charset=utf-8", reason);
                return with(StatusCode::FORBIDDEN, reason);
            }
            Ok("style.css") => return typed("text/css; charset=utf-8", include_str!("style.css")),
            Ok("icon.svg") => return typed("image/svg+xml", include_str!("icon.svg")),
            Ok(path) => Page::at(path),
        };
        let Some(page) = page else {
            return status(StatusCode::NOT_FOUND);
        };
        let mut view = View::new(page, request.uri().query().unwrap_or_default());
        match *request.method() {
            Method::GET | Method::HEAD => self.show(&view),
            Method::POST => match action::perform(&self.upkeep, request.body()) {
                Ok(done) => redirect(&view.link(("done", done))),
                Err(error) => {
                    view.notice = Some(Notice::Failed(format!("{error:#}")));
                    with(StatusCode::BAD_REQUEST, self.show(&view))
                }
            },
            _ => status(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    fn show(&self, view: &View) -> Response<Bytes> {
        let status = self.upkeep.status();
        let (log, rules) = (self.observer.log(), self.rules.current());
        let content = match view.page {
            Page::Overview => overview::render(&status, &self.observer.history(), log, &rules),
            Page::Log => activity::render(view, log, &rules),
            Page::Rules => rules::render(&status, log, &rules),
        };
        let page = frame::render(view, &status, content);
        typed("text/html; charset=utf-8", page.into_string())
    }
}

/// So that reloading the page does not repeat the action.
fn redirect(location: &str) -> Response<Bytes> {
    let mut response = status(StatusCode::SEE_OTHER);
    let location = HeaderValue::from_str(location).map(|it| (header::LOCATION, it));
    response.headers_mut().extend(location);
    response
}

fn with(status: StatusCode, mut response: Response<Bytes>) -> Response<Bytes> {
    *response.status_mut() = status;
    response
}
