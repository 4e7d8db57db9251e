//! Reads pages from HAR files and page lists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, Utc};
use pdns_daemon::text;
use pdns_lists::requested_host;
use serde::Deserialize;

use super::page::Page;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// A host that is first requested later than this belongs to the visit, and not to the page's load.
const LATEST_REQUEST: Duration = Duration::from_secs(60);
/// serde quotes a misplaced value, which may be a whole body.
const REASON_CHARS: usize = 100;

/// One line of a page list.
#[derive(Deserialize)]
struct Row {
    hosts: Vec<(String, f64)>,
}

#[derive(Deserialize)]
struct Har {
    log: Log,
}

#[derive(Deserialize)]
struct Log {
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    /// Requests that belong to no page count as one page together.
    pageref: Option<String>,
    started_date_time: DateTime<Utc>,
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    url: String,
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
    let text = text::read(file, MAX_FILE_BYTES)?;
    match file
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("har"))
    {
        true => har(&text),
        false => list(&text),
    }
}

fn list(text: &str) -> Result<Vec<Page>> {
    const ADVICE: &str = r#"unpack the file, and write each page as {"hosts": [["www.example.com", 0], ["cdn.example.net", 250]]}; a HAR file's name must end in .har"#;
    let mut pages = Vec::new();
    for (above, line) in text.lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let row: Row =
            serde_json::from_str(line).map_err(|error| explain(&error, above, ADVICE))?;
        let mut requests = Vec::new();
        for (host, millis) in row.hosts {
            let time = Duration::try_from_secs_f64(millis / 1000.0).map_err(|_| {
                anyhow!("line {}: {millis} is no time; write the milliseconds since the page's first request", above + 1)
            })?;
            requests.extend(
                requested_host(&format!("https://{}", host.trim())).map(|host| (host, time)),
            );
        }
        pages.extend(load(requests));
    }
    Ok(pages)
}

fn har(text: &str) -> Result<Vec<Page>> {
    const ADVICE: &str = "export the HAR file again from the browser's network panel";
    let har: Har = serde_json::from_str(text).map_err(|error| explain(&error, 0, ADVICE))?;
    let mut requests = BTreeMap::<_, Vec<_>>::new();
    for entry in har.log.entries {
        let time = (entry.started_date_time - DateTime::UNIX_EPOCH).to_std();
        let request = requested_host(&entry.request.url).zip(time.ok());
        requests.entry(entry.pageref).or_default().extend(request);
    }
    Ok(requests.into_values().filter_map(load).collect())
}

fn load(requests: Vec<(String, Duration)>) -> Option<Page> {
    let visit = Page::new(requests)?;
    Page::new(
        visit
            .hosts()
            .iter()
            .filter(|(_, time)| *time <= LATEST_REQUEST)
            .cloned(),
    )
}

fn explain(error: &serde_json::Error, lines_above: usize, advice: &str) -> anyhow::Error {
    let message = error.to_string();
    let (reason, _) = message.rsplit_once(" at line ").unwrap_or((&message, ""));
    let (line, column) = (lines_above + error.line(), error.column());
    anyhow!("line {line}, column {column}: {reason:.REASON_CHARS$}; {advice}")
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
