//! What a request asks to see, and what its form holds.

use std::cell::Cell;

use url::form_urlencoded::{Serializer, parse};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Page {
    Overview,
    Log,
    Rules,
    Lists,
    Devices,
    Device,
    /// The question before a rule is made.
    Site,
    /// What an action did.
    Done,
}

/// Each page, its path after the token, and its title.
const PAGES: [(Page, &str, &str); 8] = [
    (Page::Overview, "", "Overview"),
    (Page::Log, "log", "Log"),
    (Page::Rules, "rules", "Rules"),
    (Page::Lists, "lists", "Lists"),
    (Page::Devices, "devices", "Devices"),
    (Page::Device, "device", "A device"),
    (Page::Site, "site", "Block or allow"),
    (Page::Done, "done", "Your change"),
];

impl Page {
    pub(super) const TABS: [Self; 5] = [
        Self::Overview,
        Self::Log,
        Self::Rules,
        Self::Lists,
        Self::Devices,
    ];

    pub(super) fn at(path: &str) -> Option<Self> {
        PAGES.iter().find(|it| it.1 == path).map(|it| it.0)
    }

    pub(super) fn title(self) -> &'static str {
        PAGES[self as usize].2
    }

    /// Its address, with those of the fields that are not empty.
    pub(super) fn link<'a>(self, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
        let query = Serializer::new(String::new()).extend_pairs(fields).finish();
        let mark = if query.is_empty() { "" } else { "?" };
        format!("./{}{mark}{query}", PAGES[self as usize].1)
    }
}

pub(super) type Fields = Vec<(String, String)>;

pub(super) struct View {
    pub(super) page: Page,
    query: Fields,
    pub(super) form: Fields,
    /// Why the form was refused, until a part of the page has said so.
    refusal: Cell<Option<String>>,
}

impl View {
    pub(super) fn new(page: Page, query: &str) -> Self {
        Self {
            page,
            query: parse(query.as_bytes()).into_owned().collect(),
            form: Fields::new(),
            refusal: Cell::default(),
        }
    }

    /// The view at one of our own links.
    pub(super) fn at(link: &str) -> Option<Self> {
        let (path, query) = link.split_once('?').unwrap_or((link, ""));
        Some(Self::new(Page::at(path.strip_prefix("./")?)?, query))
    }

    pub(super) fn with_form(self, body: &[u8]) -> Self {
        let form = parse(body).into_owned().collect();
        Self { form, ..self }
    }

    /// A field of the address. One that is absent is empty.
    pub(super) fn field(&self, key: &str) -> &str {
        find(&self.query, key)
    }

    /// A field of the form.
    pub(super) fn entry(&self, key: &str) -> &str {
        find(&self.form, key)
    }

    pub(super) fn link(&self) -> String {
        (self.page).link(self.query.iter().map(|(key, value)| (&**key, &**value)))
    }

    /// Its address with another value for one field.
    pub(super) fn link_with(&self, key: &str, value: &str) -> String {
        let fields = self.query.iter().map(|(key, value)| (&**key, &**value));
        (self.page).link(fields.filter(|it| it.0 != key).chain([(key, value)]))
    }

    pub(super) fn refuse(&self, reason: String) {
        self.refusal.set(Some(reason));
    }

    pub(super) fn take_refusal(&self) -> Option<String> {
        self.refusal.take()
    }
}

fn find<'a>(fields: &'a Fields, key: &str) -> &'a str {
    let found = fields.iter().find(|it| it.0 == key);
    found.map_or("", |(_, value)| value)
}
