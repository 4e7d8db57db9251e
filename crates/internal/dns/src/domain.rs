//! The part of a name that one owner has registered.

use hickory_proto::rr::Name;

/// A country's own levels, such as `co.uk` and `com.au`, are no longer.
const LEVEL_BYTES: usize = 3;
const COUNTRY_BYTES: usize = 2;

/// A guess at the registered domain of `name`, for choices that a wrong guess only makes slower.
pub fn domain_of(name: &Name) -> Name {
    let mut lengths = name.iter().rev().map(<[u8]>::len);
    match (lengths.next(), lengths.next()) {
        (Some(COUNTRY_BYTES), Some(..=LEVEL_BYTES)) => name.trim_to(3),
        _ => name.trim_to(2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::parse_name;

    #[test]
    fn a_domain_lies_below_a_tld_or_a_countrys_own_level() {
        for (name, domain) in [
            ("a.www.shop.example", "shop.example"),
            ("www.shop.co.uk", "shop.co.uk"),
            ("www.shop.de", "shop.de"),
            ("co.uk", "co.uk"),
            (".", "."),
        ] {
            let [name, domain] = [name, domain].map(|it| parse_name(it).unwrap());
            assert_eq!(domain_of(&name), domain);
        }
    }
}
