//! Names and times as people type and read them.

use std::net::IpAddr;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Name;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pdns_dns::text::{name_to_text, parse_name};
use url::{Host, Url};

/// What somebody asks about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Name(Name),
    Address(IpAddr),
}

impl Subject {
    /// Reads a name or an address, alone or as the host of a pasted URL. The rest of a URL is
    /// dropped, since it says far more than a name does.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_matches(['"', '\'', '<', '>']);
        if let Ok(address) = text.parse() {
            return Ok(Self::Address(address));
        }
        let lower = text.to_ascii_lowercase();
        let is_reverse = lower.trim_end_matches('.').ends_with(".in-addr.arpa");
        // A slash may be part of a reverse name (RFC 2317).
        if !text.contains([':', '?', '#', '@', '[']) && (is_reverse || !text.contains('/')) {
            return Self::name(text);
        }
        let rest = match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains(['/', '?', '#']) => rest,
            _ => text,
        };
        let url = Url::parse(&format!("https://{rest}")).ok();
        let url = url.filter(|_| !text.starts_with("file:"));
        match url.as_ref().and_then(Url::host) {
            Some(Host::Domain(name)) => Self::name(name),
            Some(Host::Ipv4(address)) => Ok(Self::Address(address.into())),
            Some(Host::Ipv6(address)) => Ok(Self::Address(address.into())),
            None => Err("write a name, an address, or a URL with a host".into()),
        }
    }

    fn name(text: &str) -> Result<Self, String> {
        Ok(Self::Name(parse_name(text).map_err(|it| it.to_string())?))
    }

    /// An address's is its reverse name.
    pub(crate) fn to_name(&self) -> Name {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => (*address).into(),
        }
    }
}

/// The name for a rule of the user's own, which covers all below it anyway.
pub(crate) fn rule_name(text: &str) -> Result<Name, String> {
    let text = text.trim().trim_end_matches('^');
    let text = text.trim_start_matches("||").trim_start_matches("*.");
    match Subject::parse(text)? {
        Subject::Name(name) if !text.contains(['*', '|', '$']) || text.contains('/') => {
            Ok(name.to_lowercase())
        }
        Subject::Name(_) => Err("write a plain name; a pattern belongs in a list".into()),
        Subject::Address(_) => Err("only names can be allowed or blocked, not addresses".into()),
    }
}

/// A name in printable ASCII, without its final dot.
pub(crate) fn host_text(name: &Name) -> String {
    let mut text = name_to_text(name);
    text.truncate(text.len() - usize::from(!name.is_root()));
    text
}

/// A host in Punycode, as it is written in its own script.
pub(crate) fn international(host: &str) -> Option<String> {
    let shown = host
        .contains("xn--")
        .then(|| url::quirks::domain_to_unicode(host));
    shown.filter(|it| !it.is_ascii() && !it.contains(char::REPLACEMENT_CHARACTER))
}

pub(crate) fn code_text(code: ResponseCode) -> &'static str {
    match code {
        ResponseCode::NoError => "NOERROR",
        ResponseCode::NXDomain => "NXDOMAIN",
        ResponseCode::YXDomain => "YXDOMAIN",
        _ => "SERVFAIL",
    }
}

/// A time in its largest unit, such as "3 hours".
pub(crate) fn roughly(time: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let fits = |&(size, _): &(u64, _)| time.as_secs() >= 2 * size;
    let (size, unit) = units.into_iter().find(fits).unwrap_or((1, "second"));
    counted((time.as_secs() + size / 2) / size, unit)
}

/// A moment on this machine's clock, with its day unless that is today.
pub(crate) fn clock(time: Timestamp) -> String {
    clock_in(time, "%H:%M")
}

/// The same to the second.
pub(crate) fn exact_clock(time: Timestamp) -> String {
    clock_in(time, "%H:%M:%S")
}

fn clock_in(time: Timestamp, format: &str) -> String {
    let [then, now] = [time, Timestamp::now()].map(|it| TimeZone::system().to_datetime(it));
    match then.date() == now.date() {
        true => then.strftime(format).to_string(),
        false => format!("{} on {}", then.strftime(format), then.strftime("%-d %b")),
    }
}

/// An error's message as a sentence, without the system's number for it.
pub(crate) fn plainly(message: &str) -> String {
    let mut parts = message.trim_end_matches('.').split(" (os error ");
    let mut text = String::from(parts.next().unwrap_or_default());
    text.extend(parts.map(|part| part.split_once(')').map_or(part, |(_, rest)| rest)));
    capitalized(text) + "."
}

/// A name or a path at its start keeps its case.
pub(crate) fn capitalized(mut text: String) -> String {
    let first = text.split(' ').next().unwrap_or_default();
    if first.bytes().all(|it| it.is_ascii_lowercase()) && first != "localhost" {
        text.get_mut(..1)
            .into_iter()
            .for_each(str::make_ascii_uppercase);
    }
    text
}

/// Such as "1 name" and "1,024 names".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
}

pub(crate) fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_of_a_pasted_url_becomes_a_name() {
        for (text, wanted) in [
            ("https://Clinic.example/results?id=4711", "clinic.example"),
            ("clinic.example/results", "clinic.example"),
            (
                "clinic.example?next=https://other.example",
                "clinic.example",
            ),
            ("<ftp://me:secret@clinic.example:21/>", "clinic.example"),
            ("clinic.example:8443", "clinic.example"),
            ("me@clinic.example", "clinic.example"),
            ("https://bücher.example/#top", "xn--bcher-kva.example"),
            ("_dmarc.clinic.example.", "_dmarc.clinic.example"),
            ("0/25.2.0.192.in-addr.arpa", "0/25.2.0.192.in-addr.arpa"),
            ("192.0.2.1", "1.2.0.192.in-addr.arpa"),
            ("http://192.0.2.1:8080/admin", "1.2.0.192.in-addr.arpa"),
        ] {
            assert_eq!(host_text(&Subject::parse(text).unwrap().to_name()), wanted);
        }
        assert_eq!(Subject::parse("[::1]"), Subject::parse("::1"));
        assert!(Subject::parse("file:///home/letter.pdf").is_err());
    }

    #[test]
    fn a_plain_message_is_a_sentence_without_the_systems_numbers() {
        for (message, wanted) in [
            (
                "cannot connect: refused (os error 111)",
                "Cannot connect: refused.",
            ),
            (
                "ads.txt (gone (os error 2)); reload.",
                "ads.txt (gone); reload.",
            ),
        ] {
            assert_eq!(plainly(message), wanted);
        }
    }

    #[test]
    fn a_rule_is_for_a_name_however_it_is_pasted() {
        for text in [
            "Ads.example",
            "*.ads.example",
            "||ads.example^",
            "https://ads.example/a*b",
        ] {
            assert_eq!(host_text(&rule_name(text).unwrap()), "ads.example");
        }
        assert!(rule_name("ads.*").is_err() && rule_name("192.0.2.1").is_err());
    }
}
