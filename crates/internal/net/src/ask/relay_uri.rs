//! How an ODoH relay is told which target a query is for (RFC 9230 §4.1).

use iri_string::spec::UriSpec;
use iri_string::template::{UriTemplateStr, simple_context::SimpleContext};
use pdns_https::Endpoint;

use super::post::path_or;
use crate::Error;
use crate::framing::DOH_PATH;

pub(super) fn relay_path(relay: &Endpoint, target: &Endpoint) -> Result<String, Error> {
    let template = match path_or(relay, "/proxy") {
        path if path.contains('{') => path.to_owned(),
        path if path.contains('?') => format!("{path}{{&targethost,targetpath}}"),
        path => format!("{path}{{?targethost,targetpath}}"),
    };
    let mut variables = SimpleContext::new();
    variables.insert("targethost", target.authority());
    variables.insert("targetpath", path_or(target, DOH_PATH));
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
            assert_eq!(relay_path(&relay, &target).unwrap(), expected);
        }
        let unclosed = "https://r.example/{targethost".parse().unwrap();
        assert!(matches!(
            relay_path(&unclosed, &target),
            Err(Error::RelayTemplate)
        ));
    }
}
