//! The web pages. They are HTML and one style sheet, with no script: a name is only ever text in them.

mod action;
mod away;
mod document;
mod door;
mod listen;
mod origin;
mod pages;
mod receipts;
mod search;
mod view;

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use pdns_net::https::status;

pub(crate) use self::away::Away;
pub(crate) use self::door::Door;
use self::door::Refusal;
pub(crate) use self::origin::Origin;
use self::pages::Scene;
use self::receipts::Receipts;
use self::view::{Page, View};
use crate::archive::Archive;
use crate::front::Front;
use crate::observe::Observer;
use crate::rules::{Receipt, Rules};
use crate::upkeep::Upkeep;

pub(crate) struct Dashboard {
    pub(crate) door: Arc<Door>,
    pub(crate) away: Option<Arc<Away>>,
    pub(crate) archive: Arc<Archive>,
    pub(crate) upkeep: Arc<Upkeep>,
    pub(crate) front: Arc<Front>,
    pub(crate) rules: Arc<Rules>,
    pub(crate) observer: Arc<Observer>,
    pub(crate) receipts: Receipts,
}

impl Dashboard {
    fn respond(
        &self,
        peer: IpAddr,
        request: &Request<Bytes>,
        is_encrypted: bool,
    ) -> Response<Bytes> {
        let admitted = match self.front.serves(peer) {
            true => self.door.admit(request, is_encrypted),
            false => Err(Refusal::Stranger),
        };
        let path = match admitted {
            Ok(path) => path,
            Err(refusal) => {
                let page = document::notice("This page stays closed", self.door.explain(&refusal));
                return with(StatusCode::FORBIDDEN, page);
            }
        };
        let Some(page) = Page::at(path) else {
            let home = maud::html! { p { a href=(self.door.url()) { "To the overview" } } };
            return with(
                StatusCode::NOT_FOUND,
                document::notice("There is no such page", home),
            );
        };
        let view = View::new(page, request.uri().query().unwrap_or_default());
        match *request.method() {
            Method::GET | Method::HEAD => self.show(&view, peer),
            Method::POST => self.act(view.with_form(request.body()), peer),
            _ => status(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    fn act(&self, view: View, peer: IpAddr) -> Response<Bytes> {
        let rules = self.rules.current().clone();
        let is_current = |receipt: &Receipt| receipt.is_current(&self.rules.current());
        let undone = self.receipts.find(view.entry("undo"));
        let done = self
            .receipts
            .once(&view.form, is_current, || match &undone {
                Some(kept) => Ok((self.upkeep.undo(&kept.receipt)?, kept.back.clone())),
                None => {
                    let change = action::change(&view, &rules, self.away.is_some())?;
                    Ok((self.upkeep.change(change)?, action::way_back(&view)))
                }
            });
        match done {
            Ok(id) => redirect(&Page::Done.link([("id", &*id)])),
            Err(error) => {
                view.refuse(format!("{error:#}"));
                with(StatusCode::BAD_REQUEST, self.show(&view, peer))
            }
        }
    }

    fn show(&self, view: &View, peer: IpAddr) -> Response<Bytes> {
        let mut status = self.upkeep.status();
        if view.page == Page::Overview {
            // So that no figure that was shown is lost.
            status.history = self.archive.save();
        }
        pages::render(&Scene {
            view,
            peer,
            status,
            rules: self.rules.current().clone(),
            observer: &self.observer,
            away: self.away.as_deref(),
            done: self.receipts.find(view.field("id")),
        })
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

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let (text, rules) = (
        String::from_utf8_lossy(bytes),
        crate::rules::Ruleset::default(),
    );
    let view = View::new(Page::Site, &text).with_form(bytes);
    assert!(HeaderValue::from_str(&action::way_back(&view)).is_ok());
    let _ = (
        action::change(&view, &rules, true),
        search::Search::new(&view, &rules),
    );
    let _ = (
        crate::secret::Secret::in_path(&text),
        crate::text::plainly(&text),
    );
}
