/// Why a server, or a statement about servers, is not believed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server does not attest, or something before it ends TLS.
    #[error(
        "the server offers no evidence; it must run with --attest, and nothing before it may end TLS"
    )]
    Absent,
    /// The server ended the connection when it was asked for fresh evidence.
    #[error("the server gave no evidence for this connection")]
    Withheld,
    /// The service's list has no verdict on the server.
    #[error("the attestation service does not vouch for the server")]
    Withdrawn,
    /// Bytes do not have the form of what is named.
    #[error("{0} is malformed")]
    Malformed(&'static str),
    /// What is named has a version that this release does not know.
    #[error("{0} has an unknown version; upgrade this program")]
    Version(&'static str),
    /// What is named was altered, or signed by another.
    #[error("the signature on {0} is wrong")]
    Signature(&'static str),
    /// What is named is outside its time.
    #[error("{0} has expired or is not valid yet; check the clock")]
    Expired(&'static str),
    /// What is named is older than one that was seen before.
    #[error("{what} has been rolled back from number {seen} to {given}")]
    RolledBack {
        /// The references, or the list.
        what: &'static str,
        /// The highest number so far.
        seen: u64,
        /// Its number.
        given: u64,
    },
    /// An SEV-SNP report's certificates do not lead to AMD.
    #[error("the collateral lacks a chain from the chip's certificate to a root of AMD's")]
    Chain,
    /// Intel's rules refuse a TDX quote, for this reason.
    #[error("the TDX quote is refused: {0}")]
    Tdx(String),
    /// The VM's memory is open to someone other than the measured software.
    #[error("the VM allows debugging or migration, so its memory is not private")]
    Debug,
    /// An SEV-SNP report was asked for by the host, or by less privileged code in the VM.
    #[error("the report does not come from the VM's most privileged level")]
    Privilege,
    /// The report is genuine, but covers something else.
    #[error("the evidence was made for another key or other claims")]
    OtherKey,
    /// The evidence is genuine, but was replayed or passed on.
    #[error("the evidence was made for another connection")]
    OtherConnection,
    /// The policy accepts no such server. This is what differs from its nearest entry.
    #[error("{}", .0.join(", "))]
    Differs(Vec<String>),
    /// A policy cannot be used, for this reason.
    #[error("{0}")]
    Policy(String),
    /// The attestation service gave no list that is in force, for this reason.
    #[error("there is no current list from the attestation service ({0})")]
    NoList(String),
}

impl From<Error> for pdns_net::Error {
    fn from(error: Error) -> Self {
        Self::Unproven(error.to_string())
    }
}

/// A library's message about a stranger's bytes, made fit for a log or a terminal.
pub(crate) fn printable(message: &str) -> String {
    const MAX_CHARACTERS: usize = 300;
    let tame = |it: char| if it.is_ascii_graphic() { it } else { ' ' };
    message.chars().take(MAX_CHARACTERS).map(tame).collect()
}
