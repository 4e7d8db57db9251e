//! One site's visit: what to tell the browser, and which hosts its events show. It does no I/O.
//!
//! Only tabs, frames and workers are listened to, so the browser's own requests never count.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::devtools::{Call, Event, Message, Reply};
use pdns_lists::requested_host;

/// Advertising and consent scripts often wait a few seconds before they load more.
const QUIET: Duration = Duration::from_secs(6);
/// Several times what the heaviest pages use. It keeps one site from filling the list.
const MAX_HOSTS: usize = 1_000;
const MAX_OPEN_REQUESTS: usize = 10_000;

/// These links cost a lookup, but make no request.
const FIND_HINTS: &str = "Array.from(\
    document.querySelectorAll('link[rel~=dns-prefetch], link[rel~=preconnect]'), link => link.href)";

#[derive(Default)]
pub(crate) struct Visit {
    /// Where the site may be, apart from the places already tried.
    urls: std::vec::IntoIter<String>,
    tab: Option<String>,
    /// Whether any server has answered.
    answered: bool,
    /// Why the first URL gave no answer.
    failure: Option<String>,
    over: bool,
    open_requests: HashSet<String>,
    hosts: Vec<String>,
    calls: Vec<Call>,
    last_id: u64,
    /// The ids of the calls that listen to the tab, and that open the site.
    listening: Option<u64>,
    navigation: Option<u64>,
}

impl Visit {
    pub(crate) fn new(site: &str) -> Self {
        let is_bare = psl::domain_str(site) == Some(site);
        let prefixes: &[_] = match is_bare {
            true => &["https://", "https://www.", "http://", "http://www."],
            false => &["https://", "http://"],
        };
        let urls = prefixes.iter().map(|prefix| format!("{prefix}{site}/"));
        let mut visit = Self {
            urls: Vec::from_iter(urls).into_iter(),
            ..Self::default()
        };
        let deny = json!({"behavior": "deny"});
        visit.call(None, "Browser.setDownloadBehavior", deny);
        visit.attach_below(None);
        visit
    }

    /// What is to be sent to the browser now.
    pub(crate) fn take_calls(&mut self) -> Vec<Call> {
        std::mem::take(&mut self.calls)
    }

    /// Whether the browser has started, and has been sent to the site.
    pub(crate) fn has_begun(&self) -> bool {
        self.navigation.is_some()
    }

    /// How long a silence ends the visit. None does while the page waits for something.
    pub(crate) fn patience(&self) -> Option<Duration> {
        match self.over {
            true => Some(Duration::ZERO),
            false => (self.answered && self.open_requests.is_empty()).then_some(QUIET),
        }
    }

    /// The hosts in order of first use, or why the site gave no answer.
    pub(crate) fn finish(self) -> Result<Vec<String>, String> {
        match self.answered && !self.hosts.is_empty() {
            true => Ok(self.hosts),
            false => Err(self.failure.unwrap_or_else(|| "no answer".into())),
        }
    }

    pub(crate) fn handle(&mut self, message: Message) {
        let (session, event) = (Some(message.session_id.as_str()), message.params);
        match message.method.as_str() {
            // A page that is opened any sooner may make its first requests unheard.
            "" if Some(message.id) == self.listening => self.try_next_url(),
            "" if Some(message.id) == self.navigation => self.navigated(message.result),
            // The one other reply with a value is to `FIND_HINTS`.
            "" => (message.result.result.value.iter()).for_each(|url| self.note(url)),
            "Target.attachedToTarget" => self.attached(&event),
            "Network.requestWillBeSent" => {
                self.answered |= event.redirect_response.is_some();
                self.note(&event.request.url);
                if self.open_requests.len() < MAX_OPEN_REQUESTS {
                    self.open_requests.insert(event.request_id);
                }
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.open_requests.remove(&event.request_id);
            }
            "Network.webSocketCreated" | "Network.webTransportCreated" => self.note(&event.url),
            "Page.domContentEventFired" | "Page.loadEventFired" => {
                let script = json!({"expression": FIND_HINTS, "returnByValue": true});
                self.call(session, "Runtime.evaluate", script);
            }
            "Page.javascriptDialogOpening" => {
                let accept = json!({"accept": true});
                self.call(session, "Page.handleJavaScriptDialog", accept);
            }
            "Inspector.targetCrashed" => self.over |= session == self.tab.as_deref(),
            _ => {}
        }
    }

    /// A new tab, frame or worker is held still until it is listened to.
    fn attached(&mut self, event: &Event) {
        let (session, target) = (Some(event.session_id.as_str()), &event.target_info);
        // The browser's own pages and extensions are only let go.
        if !target.url.starts_with("chrome") {
            let no_bodies = json!({"maxTotalBufferSize": 0, "maxPostDataSize": 1});
            let listening = self.call(session, "Network.enable", no_bodies);
            self.call(session, "Page.enable", json!({}));
            self.attach_below(session);
            if target.r#type == "page" && self.tab.is_none() {
                self.tab = Some(event.session_id.clone());
                self.listening = Some(listening);
            }
        }
        self.call(session, "Runtime.runIfWaitingForDebugger", json!({}));
    }

    fn navigated(&mut self, reply: Reply) {
        // A download is aborted, and an error status with no body fails, but a server sent both.
        self.answered |= matches!(
            reply.error_text.as_str(),
            "" | "net::ERR_ABORTED" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE"
        );
        if !self.answered {
            self.failure.get_or_insert(reply.error_text);
            self.hosts.clear();
            self.try_next_url();
        }
    }

    fn try_next_url(&mut self) {
        match (self.urls.next(), self.tab.clone()) {
            (Some(url), Some(tab)) => {
                self.navigation = Some(self.call(Some(&tab), "Page.navigate", json!({"url": url})));
            }
            _ => self.over = true,
        }
    }

    fn note(&mut self, url: &str) {
        let is_new = |host: &String| self.hosts.len() < MAX_HOSTS && !self.hosts.contains(host);
        let host = requested_host(url).filter(is_new);
        self.hosts.extend(host);
    }

    fn attach_below(&mut self, session: Option<&str>) {
        let how = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
        self.call(session, "Target.setAutoAttach", how);
    }

    /// Returns the id that the reply will have.
    fn call(&mut self, session: Option<&str>, method: &'static str, params: Value) -> u64 {
        self.last_id += 1;
        self.calls.push(Call {
            id: self.last_id,
            session_id: session.map(str::to_owned),
            method,
            params,
        });
        self.last_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hands `message` to the visit, and returns its calls.
    fn tell(visit: &mut Visit, message: Value) -> Vec<Call> {
        visit.handle(serde_json::from_value(message).unwrap());
        visit.take_calls()
    }

    fn find<'a>(calls: &'a [Call], method: &str) -> Option<&'a Call> {
        calls.iter().find(|call| call.method == method)
    }

    fn attach(visit: &mut Visit, url: &str) -> Vec<Call> {
        let params = json!({"sessionId": url, "targetInfo": {"type": "page", "url": url}});
        tell(
            visit,
            json!({"method": "Target.attachedToTarget", "params": params}),
        )
    }

    #[test]
    fn a_site_is_opened_only_in_a_tab_that_is_known_to_be_heard() {
        let mut visit = Visit::new("a.example");
        assert!(find(&attach(&mut visit, "chrome://newtab"), "Network.enable").is_none());
        let calls = attach(&mut visit, "about:blank");
        assert!(find(&calls, "Page.navigate").is_none());
        let id = find(&calls, "Network.enable").unwrap().id;
        let calls = tell(&mut visit, json!({"id": id}));
        let opening = find(&calls, "Page.navigate").unwrap();
        assert_eq!(opening.params["url"], "https://a.example/");
    }

    #[test]
    fn a_page_that_makes_up_hosts_gives_only_its_first_thousand() {
        let mut visit = Visit::new("a.example");
        visit.navigated(Reply::default());
        for number in 0..2 * MAX_HOSTS {
            let params = json!({"request": {"url": format!("https://n{number}.example/")}});
            tell(
                &mut visit,
                json!({"method": "Network.requestWillBeSent", "params": params}),
            );
        }
        assert_eq!(visit.finish().unwrap().last().unwrap(), "n999.example");
    }
}
