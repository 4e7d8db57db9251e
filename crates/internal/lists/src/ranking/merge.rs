//! Makes one order of several rankings.

use hickory_proto::rr::Name;
use itertools::Itertools;
use pdns_dns::text::name_to_text;

use super::read::Ranking;
use crate::kept::Format;

/// The names by the best rank that any ranking gives them. `www` says whether a registrable domain
/// brings its `www`; left open, it does in a ranking that is nine tenths such domains, unless
/// a browser recorded it.
pub fn merge<'a>(
    rankings: impl IntoIterator<Item = &'a Ranking>,
    www: Option<bool>,
) -> impl Iterator<Item = Name> {
    let mut ranked = Vec::new();
    for ranking in rankings {
        let domains = ranking.iter().filter(|(_, name)| is_registrable(name));
        let twins =
            www.unwrap_or_else(|| !ranking.recorded && domains.count() * 10 >= ranking.len() * 9);
        for (rank, name) in ranking.iter() {
            ranked.push((rank, name, twins && is_registrable(name)));
        }
    }
    ranked.sort_by_key(|&(rank, ..)| rank);
    ranked.into_iter().flat_map(|(_, text, twin)| {
        let name = Name::from_labels(text.split('.').map(str::as_bytes)).ok();
        let twin = name.as_ref().filter(|_| twin);
        let twin = twin.and_then(|name| name.prepend_label(b"www".as_slice()).ok());
        name.into_iter().chain(twin)
    })
}

/// The same as text with no final dot, and without repeats.
pub fn distinct_hosts<'a>(
    rankings: impl IntoIterator<Item = &'a Ranking>,
    www: Option<bool>,
) -> impl Iterator<Item = String> {
    let text = |name| name_to_text(&name).trim_end_matches('.').to_owned();
    merge(rankings, www).map(text).unique()
}

fn is_registrable(name: &str) -> bool {
    psl::domain_str(name) == Some(name) && !name.starts_with('*')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(files: &[&str], www: Option<bool>) -> Vec<String> {
        let rankings: Vec<_> = files
            .iter()
            .map(|&text| Ranking::read(std::io::Cursor::new(text)).unwrap())
            .collect();
        merge(&rankings, www).map(|name| name.to_ascii()).collect()
    }

    #[test]
    fn lists_are_merged_by_rank() {
        let files = [
            "origin,rank\nhttps://c.x.org,1000\nhttps://a.x.org,1",
            "b.x.org\nA.x.org",
        ];
        assert_eq!(
            merged(&files, None),
            ["a.x.org.", "b.x.org.", "a.x.org.", "c.x.org."]
        );
    }

    #[test]
    fn a_list_of_registrable_domains_brings_their_www() {
        assert_eq!(merged(&["1,x.co.uk"], None), ["x.co.uk.", "www.x.co.uk."]);
        assert_eq!(merged(&["1,x.co.uk"], Some(false)), ["x.co.uk."]);
        assert_eq!(
            merged(&["x.org\napi.x.org"], None),
            ["x.org.", "api.x.org."]
        );
        assert_eq!(
            merged(&["x.org\napi.x.org"], Some(true)),
            ["x.org.", "www.x.org.", "api.x.org."]
        );
    }

    #[test]
    fn a_har_file_brings_no_www_unless_asked() {
        let har = r#"{"log": {"entries": [{"request": {"url": "https://x.org/"}}]}}"#;
        assert_eq!(merged(&[har], None), ["x.org."]);
        assert_eq!(merged(&[har], Some(true)), ["x.org.", "www.x.org."]);
    }
}
