//! The question before a rule is made: which names, on which device, and to block or to allow.

use hickory_proto::rr::Name;
use maud::{Markup, html};
use pdns_dns::text::parse_name;

use super::Scene;
use super::parts::{device_choice, host, refusal, site_form};
use crate::dashboard::action::way_back;
use crate::dashboard::view::Page;
use crate::rules::check_rulable;
use crate::site::{Breadth, looks_like_list, site_of, without_front};
use crate::text::{host_text, rule_name};

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let (view, back) = (scene.view, way_back(scene.view));
    // A name from the log may look like a URL, of a host that its sender has chosen.
    let (text, name) = match (view.field("name"), view.field("site").trim()) {
        ("", "") => ("", Err("write a site's name, or paste a link".into())),
        ("", typed) => (typed, rule_name(typed)),
        (exact, _) => (exact, parse_name(exact).map_err(|it| it.to_string())),
    };
    let rulable = |name| {
        check_rulable(&name)
            .map(|()| name)
            .map_err(|it| it.to_string())
    };
    let name = match name.and_then(rulable) {
        Ok(name) => name,
        Err(reason) => {
            view.refuse(reason);
            let form = site_form(&back, view.field("device"), Some(text));
            return html! { section.card.narrow { (refusal(view)) (form) } };
        }
    };
    let is_list = view.field("name").is_empty() && looks_like_list(text);
    let as_list = Page::Lists.link([("url", text), ("device", view.field("device"))]);
    html! {
        @if is_list {
            section.card.narrow {
                h2 { "Is this the address of a list?" }
                p { "A list blocks the names that it holds. A rule would block only the site that the list comes from." }
                p { a.button.primary href=(as_list) { "Add it as a list…" } }
            }
        }
        section.card.narrow {
            (question(scene, &name, is_list, &back))
            @if !is_list && view.field("site").contains("://") {
                p.quiet { "Is the link a whole list of names? " a href=(as_list) { "Add it as a list" } }
            }
        }
    }
}

fn question(scene: &Scene<'_>, name: &Name, is_list: bool, back: &str) -> Markup {
    let view = scene.view;
    let meant = match (Breadth::of(name), view.field("name")) {
        (Breadth::Suffix | Breadth::Word, _) => None,
        _ if is_list => None,
        (_, "") => Some(without_front(name)),
        _ => Some(name.clone()),
    };
    let device = view.field("device");
    let device = scene
        .rules
        .find_device(device)
        .map_or(device, |it| &it.name);
    let mut others = scene.unnamed();
    // Were it missing, the choice would fall to every device.
    if !device.is_empty()
        && scene.rules.find_device(device).is_err()
        && !others.iter().any(|it| it == device)
    {
        others.push(device.into());
    }
    let actions = [("block", "Block"), ("allow", "Allow")];
    let wanted = actions.iter().find(|it| it.0 == view.field("to"));
    html! {
        form method="post" {
            // Enter presses a form's first button. This one does nothing, so that it chooses for nobody.
            button formmethod="dialog" formnovalidate hidden {}
            fieldset {
                legend { (wanted.map_or("Block or allow", |it| it.1)) " which names?" }
                @for offer in offers(name) {
                    label.choice {
                        input type="radio" name="name" value=(host_text(&offer)) required checked[meant.as_ref() == Some(&offer)];
                        span { (describe(&offer)) }
                    }
                }
            }
            div.row { (device_choice(scene, "On", &others, device)) }
            div.row {
                @for (action, label) in actions.iter().filter(|it| wanted.is_none_or(|wanted| wanted == *it)) {
                    button.primary name="do" value=(action) { (label) }
                }
                a.button href=(back) { "Cancel" }
            }
        }
    }
}

/// What the user may have meant, the widest first.
fn offers(name: &Name) -> Vec<Name> {
    let mut offers = Vec::from_iter(site_of(name));
    // A longer word is more likely a brand than an ending, even where it is both.
    if let [word] = Vec::from_iter(name.iter())[..]
        && (word.len() > 3 || Breadth::of(name) == Breadth::Word)
    {
        offers.extend(parse_name(&format!("{}.com", host_text(name))));
    }
    offers.extend([without_front(name), name.clone()]);
    offers.dedup();
    offers
}

fn describe(name: &Name) -> Markup {
    let text = host_text(name);
    html! {
        @match Breadth::of(name) {
            Breadth::Site => { (host(&text)) small { "The whole site, with all names below it." } },
            Breadth::Part => { (host(&text)) small { "Only this part of the site, with the names below it." } },
            Breadth::Suffix => {
                strong { "Every name that ends in ." (host(&text)) }
                small { "That is not one site, but all sites under this ending." }
            },
            Breadth::Word => {
                strong { "Every name that ends in ." (host(&text)) }
                small { "No site on the internet has such a name." }
            },
        }
    }
}
