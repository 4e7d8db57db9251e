//! Reads pages from HAR files and page lists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Utc};
use pdns_daemon::text;
use pdns_lists::{har, requested_host};
use serde::Deserialize;

use super::page::Page;

const MAX_FILE_BYTES: u64 = 1 << 30;

/// One line of a page list.
#[derive(Deserialize)]
struct Row {
    hosts: Vec<(String, f64)>,
}

/// The requests of each page in a HAR file.
#[derive(Default)]
struct Recording(BTreeMap<Option<String>, Vec<(String, Duration)>>);

impl har::Requests for Recording {
    type Time = DateTime<Utc>;

    fn request(&mut self, page: Option<String>, started: Self::Time, host: String) {
        let time = (started - DateTime::UNIX_EPOCH).to_std();
        let requests = self.0.entry(page).or_default();
        requests.extend(time.map(|time| (host, time)));
    }
}

/// A file whose name ends in `.har` is a HAR file, and any other a page list.
pub(super) fn pages(files: &[PathBuf]) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    for file in files {
        pages.extend(
            read(file).with_context(|| format!("cannot use {} (--pages)", file.display()))?,
        );
    }
    ensure!(
        !pages.is_empty(),
        "no page of --pages requests a public host; give recordings of real sites"
    );
    Ok(pages)
}

fn read(file: &Path) -> Result<Vec<Page>> {
    let extension = file.extension().unwrap_or_default();
    if !extension.eq_ignore_ascii_case("har") {
        return list(&text::read(file, MAX_FILE_BYTES)?);
    }
    let Recording(pages) = har::read(text::utf8(text::open(file, MAX_FILE_BYTES)?), 0)?;
    Ok(pages.into_values().filter_map(Page::new).collect())
}

fn list(text: &str) -> Result<Vec<Page>> {
    const ADVICE: &str = r#"unpack the file, and write each page as {"hosts": [["www.example.com", 0], ["cdn.example.net", 250]]}; a HAR file's name must end in .har"#;
    let mut pages = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|it| !it.0.trim().is_empty()) {
        let row: Row = serde_json::from_str(line)
            .map_err(|it| anyhow!("line {number}, column {}: no page; {ADVICE}", it.column()))?;
        let mut requests = Vec::new();
        for (host, millis) in row.hosts {
            let time = Duration::try_from_secs_f64(millis / 1000.0).map_err(|_| {
                anyhow!("line {number}: {millis} is no time; write the milliseconds since the page's first request")
            })?;
            let host = requested_host(&format!("https://{}", host.trim()));
            requests.extend(host.map(|host| (host, time)));
        }
        pages.extend(Page::new(requests));
    }
    Ok(pages)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pages::page::tests::page;

    fn saved(name: &str, text: &str) -> Result<Vec<Page>, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
        pages(&[folder.path().join(name)]).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_list_as_people_save_it_reads_like_a_clean_one() {
        let text = "\u{feff}{\"page\": \"a\", \"hosts\": [[\"WWW.A.com.\", 0], [\"192.0.2.1\", 5]]}\r\n \r\n\
                    {\"hosts\": [[\"b.com\", 20.0], [\" c.com\", 270], [\"late.com\", 1e9]]}\r\n{\"hosts\": []}";
        let clean = [
            page(&[("www.a.com", 0)]),
            page(&[("b.com", 0), ("c.com", 250)]),
        ];
        assert_eq!(saved("pages.jsonl", text).unwrap(), clean);
    }

    #[test]
    fn a_har_file_gives_each_of_its_pages_whatever_the_time_zone() {
        let entries = [
            ("one", "2024-11-05T10:00:00.000Z", "https://a.com/"),
            ("two", "2024-11-05T10:00:00.100Z", "https://b.com/"),
            ("one", "2024-11-05T02:00:00.250-08:00", "wss://live.a.com:8443/"),
            ("one", "2024-11-05T10:00:00.300Z", "data:text/plain,x"),
        ]
        .map(|(page, time, url)| json!({"pageref": page, "startedDateTime": time, "request": {"url": url}}));
        let har = json!({"log": {"entries": entries}}).to_string();
        let pages = [
            page(&[("a.com", 0), ("live.a.com", 250)]),
            page(&[("b.com", 0)]),
        ];
        assert_eq!(saved("visit.HAR", &har).unwrap(), pages);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_name_its_line_and_what_to_do() {
        for (name, text, expected) in [
            (
                "a.jsonl",
                "\n{\"hosts\": [\"a.com\"]}",
                ["a.jsonl", "line 2,", "write each page"],
            ),
            (
                "b.jsonl",
                "{\"hosts\": [[\"a.com\", -1]]}",
                ["b.jsonl", "line 1:", "milliseconds"],
            ),
            (
                "c.har",
                "{\"log\":\n\n{\"entries\": [",
                ["c.har", "line 3,", "export"],
            ),
            ("d.jsonl", "\n", ["--pages", "no page", "give recordings"]),
        ] {
            let error = saved(name, text).unwrap_err();
            assert!(expected.iter().all(|part| error.contains(part)), "{error}");
        }
    }
}
