//! The order in which a question is tried: the rules, the private path, the route for misses, and
//! then the same rules for each alias.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::OptionFuture;
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::text::parse_name;
use pdns_recursor::Reason;
use pdns_wire::PushRequest;

use super::portal::Portal;
use super::{InTrouble, Question, Resolver, aliases, dns64};
use crate::miss::Leads;
use crate::observe::{Event, Summary};
use crate::outcome::{Detour, Outcome, Route, note};
use crate::private::Found;
use crate::rules::{Blocking, Decision, LOOP_PROBE_LABEL};

/// What is left to do for a question, once the rules and the private path have spoken.
enum Rest {
    Nothing(Outcome),
    Aliases(Outcome),
    Forward(Vec<SocketAddr>),
    Portal(Portal),
    Miss(Leads, Detour),
}

impl Resolver {
    /// Answers a question, and counts it.
    pub(crate) async fn lookup(&self, question: Question<'_>) -> Outcome {
        let (Question { name, kind, .. }, started) = (question, Instant::now());
        let is_probe = name.iter().next() == Some(LOOP_PROBE_LABEL.as_bytes());
        let outcome = match self.made_up_aliases(question) {
            Some(targets) => {
                // It comes from no slot, so the last may become a PIR query.
                let mut last = question;
                last.name = targets.last().unwrap_or(name);
                let mut outcome = self.with_dns64(last).await;
                if outcome.verdict.block().is_none() && self.rules.is_hosted(last.name) {
                    outcome = outcome.of_existing_name();
                }
                aliases::prepend(name, &targets, outcome)
            }
            None => Outcome::failure(Route::Local, Reason::TooMuchWork.into())
                .because("the aliases in the hosts files run in a circle"),
        };
        self.observer.note(match is_probe {
            true => Event::LoopProbe,
            false => Event::Lookup(name, kind, &outcome, started.elapsed()),
        });
        outcome
    }

    /// For a command: under the lists of the device at `from` and in the log as its query, but
    /// without taking its turn.
    pub(crate) async fn explain(&self, from: IpAddr, name: &Name, kind: RecordType) -> Outcome {
        let question = Question {
            name,
            kind,
            client: None,
            profile: self.rules.profile_of(from.into()),
            is_for_signatures: false,
        };
        let outcome = self.lookup(question).await;
        let summary = Arc::new(Summary::new(name, kind, &outcome));
        self.observer.note(Event::Trial(from.into(), &summary));
        outcome
    }

    /// Whether [`Self::explain`] may need the private path.
    pub(crate) fn may_be_public(&self, from: IpAddr, name: &Name, kind: RecordType) -> bool {
        let (rules, profile) = (&self.rules, self.rules.profile_of(from.into()));
        rules.decide(name, kind, Blocking::On(profile)).is_none()
            || rules.alias_of(name, profile).is_some()
    }

    /// The names that `name` leads through by the user's own word: a NAT64's, or a hosts file's.
    fn made_up_aliases(&self, question: Question<'_>) -> Option<Vec<Name>> {
        let Question { name, kind, .. } = question;
        let prefix = self.nat64.for_answers().filter(|_| kind == RecordType::PTR);
        match prefix.and_then(|prefix| dns64::reverse_alias(prefix, name)) {
            Some(target) => Some(vec![target]),
            None if kind == RecordType::CNAME => Some(Vec::new()),
            None => aliases::own_targets(&self.rules, name, question.profile),
        }
    }

    async fn with_dns64(&self, question: Question<'_>) -> Outcome {
        let (Some(prefix), RecordType::AAAA) = (self.nat64.for_answers(), question.kind) else {
            return self.finish(question, self.begin(question).await).await;
        };
        let for_v4 = Question {
            kind: RecordType::A,
            ..question
        };
        // Asked together, they share one query whatever its slot holds.
        let (v6, v4) = tokio::join!(self.begin(question), self.begin(for_v4));
        let v6 = self.finish(question, v6).await;
        match dns64::is_lacking(&v6) {
            true => dns64::synthesise(prefix, v6, self.finish(for_v4, v4).await),
            false => v6,
        }
    }

    /// It tells the name to nobody.
    async fn begin(&self, question: Question<'_>) -> Rest {
        let (Question { name, kind, .. }, blocking) = (question, Blocking::On(question.profile));
        let portal = self.portal.lock().filter(|portal| !portal.is_over());
        match (self.rules.decide(name, kind, blocking), portal) {
            (Some(Decision::Answer(outcome)), _) => Rest::Nothing(*outcome),
            (Some(Decision::Forward(servers)), _) => Rest::Forward(servers),
            (None, Some(portal)) => Rest::Portal(portal),
            (None, None) if question.is_for_signatures => {
                Rest::Miss(Leads::default(), Detour::Miss)
            }
            (None, None) => self.privately(name, kind, question.client).await,
        }
    }

    async fn finish(&self, question: Question<'_>, rest: Rest) -> Outcome {
        let (Question { name, kind, .. }, forwards) = (question, &*self.forwarding);
        let hides = matches!(&rest, Rest::Miss(leads, _) if leads.hides_address);
        let (rules, miss) = (&*self.rules, self.miss());
        let follow = |outcome, servers| {
            aliases::follow(rules, forwards, miss, question, outcome, servers, hides)
        };
        let publicly = async |outcome| {
            let outcome = follow(outcome, Vec::new()).await;
            (self.rules.current()).unless_rebinding(name, question.profile, outcome)
        };
        let (mut outcome, detour) = match rest {
            Rest::Nothing(outcome) => return outcome,
            Rest::Aliases(outcome) => return publicly(outcome).await,
            Rest::Portal(portal) => (portal.lookup(forwards, name, kind).await, Detour::Portal),
            Rest::Forward(servers) => {
                let outcome = forwards.ask(&servers, name, kind).await;
                (follow(outcome, servers).await, Detour::Forwarded)
            }
            Rest::Miss(leads, cause) => {
                let outcome = self.miss().resolve(name, kind, leads).await;
                (publicly(outcome).await, cause)
            }
        };
        outcome.detour = Some(detour);
        outcome
    }

    async fn privately(&self, name: &Name, kind: RecordType, client: Option<IpAddr>) -> Rest {
        if vouches_for_key(kind) {
            return Rest::Miss(Leads::default(), Detour::Key);
        }
        if let Some(response) = self.private.hot(name, kind) {
            return Rest::Aliases(Outcome::response(Route::Hot, response));
        }
        let turn = self.turns.as_ref().zip(client);
        let turn = OptionFuture::from(turn.map(|(turns, client)| turns.wait(client))).await;
        let found = self.private.find(name, kind).await;
        drop(turn);
        let failure = |note| match self.private.hot_expired(name, kind) {
            Some(response) => Rest::Aliases(Outcome::expired(response)),
            None => Rest::Nothing(Outcome::failure(Route::Pir, note)),
        };
        let trouble = |detour, note| match self.in_trouble {
            InTrouble::Refuse => failure(note),
            way => Rest::Miss(Leads::hiding_address(way == InTrouble::Relay), detour),
        };
        match found {
            Found::Answer(response) => Rest::Aliases(Outcome::response(Route::Pir, response)),
            Found::Abridged(response) => Rest::Aliases(Outcome {
                is_abridged: true,
                ..Outcome::response(Route::Pir, response)
            }),
            Found::Miss { shortcut, evidence } => {
                let push = evidence.and_then(|(server, slot)| Some((self.push_to(server)?, slot)));
                let leads = Leads {
                    hides_address: false,
                    shortcut,
                    push,
                };
                Rest::Miss(leads, Detour::Miss)
            }
            Found::Outage => trouble(Detour::Outage, note::OUTAGE),
            Found::Spoiled => trouble(Detour::Spoiled, note::SPOILED),
            Found::Unsuitable => failure(note::UNSUITABLE),
            Found::Crowded => failure(note::BUSY),
        }
    }

    fn push_to(&self, server: usize) -> Option<PushRequest> {
        let server = self.private.endpoint(server);
        let host = parse_name(server.host()).ok()?;
        // Its name has been looked up only if it has no address, or has moved.
        let address = self.server_hosts.last_address(&host).or(server.address())?;
        Some(PushRequest::new((address, server.port()).into(), host))
    }
}

/// Whether records of this type say which keys to believe. A forged address meets a certificate's
/// check, but a forged key, or a forged denial of one, defeats the check itself.
fn vouches_for_key(kind: RecordType) -> bool {
    const IPSECKEY: RecordType = RecordType::Unknown(45);
    const HIP: RecordType = RecordType::Unknown(55);
    const TA: RecordType = RecordType::Unknown(32768);
    const DLV: RecordType = RecordType::Unknown(32769);
    use RecordType::{CAA, CERT, OPENPGPKEY, SMIMEA, SSHFP, TLSA};
    kind.is_dnssec()
        || matches!(
            kind,
            CAA | CERT | OPENPGPKEY | SMIMEA | SSHFP | TLSA | IPSECKEY | HIP | TA | DLV
        )
}
