//! What a person may mean by a name: one host, a site, or far more than that.

use hickory_proto::rr::Name;
use url::Url;

use crate::text::host_text;

/// First labels that only say how a site is shown.
const FRONTS: [&[u8]; 3] = [b"www", b"m", b"mobile"];
/// How the files of block lists are usually named.
const LIST_ENDINGS: [&str; 7] = [
    ".txt", ".list", ".conf", ".rpz", ".zone", "hosts", "domains",
];

/// How much a rule for a name covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breadth {
    /// A part of a site, such as `www.video.example`.
    Part,
    /// All of a name that somebody has registered.
    Site,
    /// The sites of many owners, such as `com` or `github.io`.
    Suffix,
    /// One word that no public name ends in, such as `facebook`.
    Word,
}

impl Breadth {
    pub(crate) fn of(name: &Name) -> Self {
        let is_known = psl::suffix(host_text(name).as_bytes()).is_some_and(|it| it.is_known());
        match site_of(name) {
            Some(site) if site == *name => Self::Site,
            Some(_) => Self::Part,
            None if is_known => Self::Suffix,
            None => Self::Word,
        }
    }
}

/// The registered name that `name` is or lies below.
pub(crate) fn site_of(name: &Name) -> Option<Name> {
    let labels = psl::domain_str(&host_text(name))?.split('.').count();
    Some(name.trim_to(labels))
}

/// `name` without a first label such as `www`.
pub(crate) fn without_front(name: &Name) -> Name {
    let has_front = name.iter().next().is_some_and(|it| FRONTS.contains(&it));
    match has_front && Breadth::of(name) == Breadth::Part {
        true => name.base_name(),
        false => name.clone(),
    }
}

/// Whether a pasted text looks like the address of a list.
pub(crate) fn looks_like_list(text: &str) -> bool {
    Url::parse(text.trim()).is_ok_and(|url| {
        let path = url.path().to_ascii_lowercase();
        url.has_host() && LIST_ENDINGS.iter().any(|ending| path.ends_with(ending))
    })
}

#[cfg(test)]
mod tests {
    use pdns_dns::text::parse_name;

    use super::*;

    #[test]
    fn a_name_is_a_part_a_site_or_more_and_loses_its_front_only_within_its_site() {
        for (text, breadth, meant) in [
            ("www.video.example", Breadth::Part, "video.example"),
            ("m.bbc.co.uk", Breadth::Part, "bbc.co.uk"),
            ("mail.video.example", Breadth::Part, "mail.video.example"),
            ("m.me", Breadth::Site, "m.me"),
            ("www.github.io", Breadth::Site, "www.github.io"),
            (r"a\.b\.c.example", Breadth::Site, r"a\.b\.c.example"),
            ("co.uk", Breadth::Suffix, "co.uk"),
            ("youtube", Breadth::Suffix, "youtube"),
            ("facebook", Breadth::Word, "facebook"),
        ] {
            let name = parse_name(text).unwrap();
            assert_eq!(Breadth::of(&name), breadth, "{text}");
            assert_eq!(host_text(&without_front(&name)), meant);
        }
    }
}
