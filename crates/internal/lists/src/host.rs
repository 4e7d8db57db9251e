//! Host names in the form that a ranking keeps: lower-case ASCII, with no final dot.

use pdns_dns::text::parse_name;
use url::Url;

/// The host name or pattern in a name or a URL that a person wrote.
pub(crate) fn host(text: &str) -> Option<String> {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let text = text.split(['/', '?', '#']).next()?;
    let text = text
        .split_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(text, |(host, _)| host);
    let mut name = match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => pdns_dns::text::name_to_text(&parse_name(text).ok()?).to_ascii_lowercase(),
    };
    if name.ends_with('.') {
        name.pop();
    }
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    // No top-level domain is all digits, and this keeps addresses out.
    let is_address = name
        .rsplit('.')
        .next()?
        .bytes()
        .all(|byte| byte.is_ascii_digit());
    // A pattern for a whole top-level domain would speak for other people's names.
    let below = name.strip_prefix("*.").filter(|rest| rest.contains('.'));
    let is_name = below.unwrap_or(&name).split('.').all(is_label);
    (name.len() <= 253 && is_name && !is_address && !name.starts_with("--")).then_some(name)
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
