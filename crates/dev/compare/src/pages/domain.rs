//! Where the modelled tree puts a real name.

/// Names under these never reach a resolver (RFC 6761, 6762, 7686, 8375 and 9476).
const SPECIAL: [&str; 8] = [
    "alt",
    "arpa",
    "internal",
    "invalid",
    "local",
    "localhost",
    "onion",
    "test",
];

/// The zone of a lower-case name with no final dot: the domain that a registry delegates.
pub(super) fn of(name: &str) -> Option<&str> {
    let starts = name.rmatch_indices('.').map(|(dot, _)| dot + 1).chain([0]);
    let mut endings = starts.map(|start| &name[start..]);
    endings.next().filter(|tld| !SPECIAL.contains(tld))?;
    // The list's private part, such as cloudfront.net, marks no delegations.
    let is_registrys = |ending: &str| {
        psl::suffix(ending.as_bytes()).is_some_and(|suffix| {
            suffix == ending.as_bytes() && suffix.typ() == Some(psl::Type::Icann)
        })
    };
    endings.find(|ending| !is_registrys(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_begins_one_label_below_the_registrys_own() {
        assert_eq!(of("a.b.shop.example"), Some("shop.example"));
        assert_eq!(of("www.shop.co.uk"), Some("shop.co.uk"));
        assert_eq!(of("d1.cloudfront.net"), Some("cloudfront.net"));
        for name in ["co.uk", "com", "", "printer.local"] {
            assert_eq!(of(name), None, "{name}");
        }
    }
}
