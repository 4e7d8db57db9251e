//! DoT to a resolver that is authenticated (RFC 8310 §5).

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::Message;
use parking_lot::Mutex;
use pdns_dns::message;
use pdns_https::{Dialer, Endpoint, EndpointError};
use tokio::time::Instant;

use super::dot::{self, Connection};
use super::handshake::{Belief, Handshake};
use crate::Error;

const PORT: u16 = 853;
/// How long a failed proof stands for all lookups. Each attempt costs the server a report.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

/// A DoT server, written `tls://host[:port][=IP]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DotServer(Endpoint);

impl DotServer {
    /// Its host, port and address.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0
    }
}

impl FromStr for DotServer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write tls://host[:port][=IP]";
        let rest = match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("tls") => rest,
            _ => return Err(FORM.into()),
        };
        match Endpoint::without_scheme(rest, PORT) {
            Ok(endpoint) if endpoint.path().is_none() => Ok(Self(endpoint)),
            Ok(_) | Err(EndpointError::Path) => Err(format!("DoT has no path; {FORM}")),
            Err(EndpointError::Address) => {
                Err(format!("what follows `=` is not an IP address; {FORM}"))
            }
            Err(error) => Err(format!("{error}; {FORM}")),
        }
    }
}

impl fmt::Display for DotServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tls://{}", self.0.host_and_port())?;
        self.0.address().map_or(Ok(()), |it| write!(f, "={it}"))
    }
}

/// One pipelined connection, opened when needed. No query goes to a server that has lost its
/// [`Belief`].
pub struct DotClient {
    server: DotServer,
    handshake: Arc<dyn Handshake>,
    dialer: Dialer,
    /// Replaced to let a connection go, even one that is still being opened.
    link: Mutex<Arc<tokio::sync::Mutex<Line>>>,
}

#[derive(Default)]
enum Line {
    #[default]
    Closed,
    Open(Connection, Belief),
    Refused(String, Instant),
}

impl DotClient {
    /// A client that has not connected yet.
    pub fn new(server: DotServer, handshake: Arc<dyn Handshake>, dialer: Dialer) -> Self {
        Self {
            server,
            handshake,
            dialer,
            link: Mutex::default(),
        }
    }

    /// The server that it talks to.
    pub fn server(&self) -> &DotServer {
        &self.server
    }

    /// Opens the connection, unless it is open. The caller sets the deadline.
    pub async fn connect(&self) -> Result<(), Error> {
        self.connection().await.map(drop)
    }

    /// Asks, padded. The caller sets the deadline.
    pub async fn exchange(&self, query: &Message) -> Result<Message, Error> {
        let reply = dot::ask(|| self.connection(), message::encode_padded(query)?).await?;
        Ok(message::decode_reply(&reply, query)?)
    }

    /// Lets the connection go, so that the next query opens a new one.
    pub fn reset(&self) {
        *self.link.lock() = Arc::default();
    }

    async fn connection(&self) -> Result<Connection, Error> {
        let link = Arc::clone(&self.link.lock());
        let mut link = link.lock().await;
        match &*link {
            Line::Open(connection, belief) if !connection.is_closed() && belief.check().is_ok() => {
                return Ok(connection.clone());
            }
            Line::Refused(reason, at) if at.elapsed() < REFUSAL_TIME => {
                return Err(Error::Unproven(reason.clone()));
            }
            _ => *link = Line::Closed,
        }
        let server = self.server.endpoint();
        let stream = self.dialer.dial(server).await?;
        let secured = self.handshake.secure(stream, server).await;
        if let Err(Error::Unproven(reason)) = &secured {
            *link = Line::Refused(reason.clone(), Instant::now());
        }
        let secured = secured?;
        let connection = dot::begin(secured.stream);
        *link = Line::Open(connection.clone(), secured.belief);
        Ok(connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_at_port_853_unless_another_is_written() {
        for (text, wanted) in [
            (" TLS://Dot.Example./", "tls://dot.example:853"),
            (
                "tls://dot.example:443=192.0.2.1",
                "tls://dot.example:443=192.0.2.1",
            ),
            ("tls://[2001:db8::1]", "tls://[2001:db8::1]:853=2001:db8::1"),
        ] {
            assert_eq!(text.parse::<DotServer>().unwrap().to_string(), wanted);
        }
        for text in [
            "dot.example",
            "https://dot.example",
            "tls://dot.example/q",
            "tls://dot.example=x",
        ] {
            assert!(
                text.parse::<DotServer>()
                    .unwrap_err()
                    .contains("write tls://")
            );
        }
    }
}
