//! One device: its rules, its lists, its address for away from home, and its name.

use maud::{Markup, html};
use qrcode::QrCode;
use qrcode::render::svg;

use super::parts::{button, site_form, with_code};
use super::{Scene, devices, lists, rules};
use crate::dashboard::action::PURPOSES;
use crate::dashboard::away::Away;
use crate::dashboard::document::picture;
use crate::dashboard::view::Page;
use crate::rules::{Listing, Member, address_text};
use crate::secret::Secret;
use crate::text::plainly;

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let Ok(member) = scene.rules.find_device(scene.view.field("name")) else {
        return devices::render(scene);
    };
    let name = &*member.name;
    html! {
        div.spread {
            h2.title.name { (name) }
            @if scene.observer.log().capacity() > 0 { a href=(Page::Log.link([("device", name)])) { "Its log" } }
        }
        section.card {
            h2 { "Its own rules" }
            (site_form(&scene.view.link(), name, None))
            (rules::rows(&member.own.share, name))
        }
        section.card {
            h2 { "Its lists" }
            (lists::form(scene, Some(name)))
            ul.rows { @for listing in &scene.rules.listings() { (lists::row(scene, listing, list_action(listing, member))) } }
        }
        section.card { h2 { "Away from home" } (away(scene, member)) }
        section.card { h2 { "Name and addresses" } (identity(scene, member)) }
    }
}

fn list_action(listing: &Listing, member: &Member) -> Markup {
    let (id, list) = (listing.id(), &listing.status);
    let purpose = PURPOSES
        .iter()
        .find(|it| it.0 == listing.key.1)
        .map_or("", |it| it.1);
    let fields = [("list", &*id), ("device", &member.name), ("as", purpose)];
    html! {
        @if member.own.share.lists.contains(&listing.key) {
            (button("remove-list", "Remove", &list.source, &fields))
        } @else if !list.is_for_all && !list.devices.contains(&member.name) {
            (button("use-list", "Use here too", &list.source, &fields))
        }
    }
}

fn away(scene: &Scene<'_>, member: &Member) -> Markup {
    let button = |action, label| button(action, label, "", &[("device", &member.name)]);
    html! {
        @match (scene.away, member.own.secret) {
            (None, _) => p.quiet { (with_code(&plainly(Away::IS_OFF))) },
            (Some(_), None) => p { "With a secret address, this device uses the house's proxy and keeps its rules on any network." },
            (Some(away), Some(secret)) => (away_address(away, secret)),
        }
        div.actions {
            @if scene.away.is_some() {
                (button("grant", if member.own.secret.is_some() { "Replace the address" } else { "Make an address" }))
            }
            @if member.own.secret.is_some() { (button("withdraw", "Withdraw the address")) }
        }
    }
}

pub(super) fn away_address(away: &Away, secret: Secret) -> Markup {
    let url = away.url(secret);
    let code = QrCode::new(&url).map(|code| code.render::<svg::Color<'_>>().build());
    html! {
        div.away {
            @if let Ok(code) = code { img.qr src=(picture(&code)) alt="The address as a QR code"; }
            div {
                p { "Scan this with the device's camera. The page that opens sets it up. Whoever has the address can use the proxy as this device." }
                p { code.address { (url) } }
                p { a href=(away.profile_url(secret)) { "The profile for an iPhone, iPad or Mac" } }
            }
        }
    }
}

fn identity(scene: &Scene<'_>, member: &Member) -> Markup {
    let own = Vec::from_iter(member.own.addresses.iter().map(address_text)).join(", ");
    let save = html! {
        input type="hidden" name="device" value=(member.name);
        button.primary name="do" value="change-device" { "Save" }
    };
    html! {
        (devices::form(scene.view, [&member.name, &own], scene.view.entry("do") == "change-device", save))
        @if member.is_configured {
            p.quiet { "The configuration gives this device its name, and only there can it be renamed or removed. It is known at " (member.address_texts().join(", ")) "." }
        } @else {
            div.actions { (button("remove-device", "Remove this device", "", &[("device", &member.name)])) }
        }
    }
}
