//! How an ODoH relay is told which target a query is for (RFC 9230 §4.1).

use http::Uri;
use iri_string::spec::UriSpec;
use iri_string::template::{UriTemplateStr, simple_context::SimpleContext};
use pdns_https::Endpoint;

use super::paths::meanings;
use crate::Error;
use crate::framing::DOH_PATH;

/// One for each path that the two URLs may mean, the likeliest first.
pub(super) fn relay_uris(relay: &Endpoint, target: &Endpoint) -> Result<Vec<Uri>, Error> {
    let mut uris = Vec::new();
    for relay_path in meanings(relay, "/proxy") {
        for target_path in meanings(target, DOH_PATH) {
            uris.push(relay.uri(&expand(relay_path, target, target_path)?)?);
        }
    }
    Ok(uris)
}

fn expand(relay_path: &str, target: &Endpoint, target_path: &str) -> Result<String, Error> {
    let template = match relay_path {
        path if path.contains('{') => path.to_owned(),
        path if path.contains('?') => format!("{path}{{&targethost,targetpath}}"),
        path => format!("{path}{{?targethost,targetpath}}"),
    };
    let mut variables = SimpleContext::new();
    variables.insert("targethost", target.authority());
    variables.insert("targetpath", target_path);
    UriTemplateStr::new(&template)
        .and_then(|template| Ok(template.expand::<UriSpec, _>(&variables)?.to_string()))
        .map_err(|_| Error::RelayTemplate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relay_is_told_the_target_in_the_form_that_its_url_gives() {
        let target = "https://t.example:8443/q".parse().unwrap();
        let query = "targethost=t.example%3A8443&targetpath=%2Fq";
        for (path, expected) in [
            ("", format!("/proxy?{query}")),
            ("/", format!("/?{query}")),
            ("/relay", format!("/relay?{query}")),
            ("/p?key=1", format!("/p?key=1&{query}")),
            ("/p{?targethost,targetpath}", format!("/p?{query}")),
            (
                "/{targethost}/{targetpath}",
                "/t.example%3A8443/%2Fq".into(),
            ),
        ] {
            let relay = format!("https://r.example{path}").parse().unwrap();
            let uri = &relay_uris(&relay, &target).unwrap()[0];
            assert_eq!(uri.to_string(), format!("https://r.example{expected}"));
        }
        let unclosed = "https://r.example/{targethost".parse().unwrap();
        assert!(matches!(
            relay_uris(&unclosed, &target),
            Err(Error::RelayTemplate)
        ));
    }
}
