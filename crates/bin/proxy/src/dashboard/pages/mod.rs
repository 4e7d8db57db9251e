//! What each page shows.

mod chart;
mod device;
mod devices;
mod done;
mod frame;
mod lists;
mod log;
mod overview;
mod parts;
mod rules;
mod site;

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;

use super::away::Away;
use super::receipts::Kept;
use super::view::{Page, View};
use crate::observe::{Observer, Status};
use crate::roster::Roster;
use crate::rules::Ruleset;

/// All that a page is made from.
pub(super) struct Scene<'a> {
    pub(super) view: &'a View,
    /// The address of whoever is looking.
    pub(super) peer: IpAddr,
    pub(super) status: Status,
    pub(super) rules: Arc<Ruleset>,
    pub(super) observer: &'a Observer,
    pub(super) away: Option<&'a Away>,
    /// The action that the address names.
    pub(super) done: Option<Arc<Kept>>,
}

impl Scene<'_> {
    /// The addresses that have asked, and belong to no device.
    fn unnamed(&self) -> Vec<String> {
        let roster = Roster::new(&self.rules, self.observer);
        Vec::from_iter(roster.unnamed.iter().map(|(it, _)| it.to_string()))
    }
}

pub(super) fn render(scene: &Scene<'_>) -> Response<Bytes> {
    let content = match scene.view.page {
        Page::Overview => overview::render(scene),
        Page::Log => log::render(scene),
        Page::Rules => rules::render(scene),
        Page::Lists => lists::render(scene),
        Page::Devices => devices::render(scene),
        Page::Device => device::render(scene),
        Page::Site => site::render(scene),
        Page::Done => done::render(scene),
    };
    let mut response =
        super::document::page(scene.view.page.title(), frame::render(scene, content));
    response.headers_mut().extend(done::refresh(scene));
    response
}
