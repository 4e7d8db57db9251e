//! Host names in the form that a ranking keeps: lower-case ASCII, with no final dot.

use std::borrow::Cow;

use pdns_dns::text::{name_to_text, parse_name};
use url::Url;

const MAX_NAME_BYTES: usize = 253;

/// The host name or pattern in a name or a URL that a person wrote.
pub(crate) fn host(text: &str) -> Option<String> {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let text = text.split(['/', '?', '#']).next()?;
    let text = match text.split_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => text,
    };
    let name = match text.strip_prefix("*.") {
        // A pattern for a whole top-level domain would speak for other people's names.
        Some(below) => format!("*.{}", ascii_name(below).filter(|it| it.contains('.'))?),
        None => ascii_name(text)?.into(),
    };
    // No top-level domain is all digits, and this keeps addresses out.
    let top = name.rsplit('.').next()?;
    let is_address = top.bytes().all(|it| it.is_ascii_digit());
    let is_name = name.len() <= MAX_NAME_BYTES && !is_address && !name.starts_with("--");
    is_name.then(|| name.to_ascii_lowercase())
}

/// A host name, which may be international, in ASCII and with no final dot.
pub(crate) fn ascii_name(text: &str) -> Option<Cow<'_, str>> {
    let name = match text.is_ascii() {
        true => Cow::Borrowed(text.strip_suffix('.').unwrap_or(text)),
        false => {
            let dotted = name_to_text(&parse_name(text).ok()?);
            Cow::Owned(dotted.strip_suffix('.')?.into())
        }
    };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_plain);
    (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)).then_some(name)
}

/// The name that a browser asks the public DNS for when it requests `url`, if there is one.
pub fn requested_host(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let is_remote = matches!(url.scheme(), "http" | "https" | "ws" | "wss");
    let name = host(url.domain().filter(|_| is_remote)?)?;
    let (_, top) = name.rsplit_once('.')?;
    // A page must not be able to put a pattern in the list.
    (!matches!(top, "localhost" | "local") && !name.starts_with('*')).then_some(name)
}
