//! Showing a person what a server, or a saved report, proves.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use pdns_attestation::{Kind, Platform, Policy, Testimony, Vendors, Visit};
use pdns_daemon::{Flags, text};
use pdns_https::{Dialer, Endpoint, Trust};
use pdns_net::Error;
use pdns_recursor::Recursor;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::args::{InspectArgs, VerifyArgs};

const DEADLINE: Duration = Duration::from_secs(20);
/// Tens of times a quote or its collateral.
const MAX_FILE_BYTES: u64 = 1 << 20;
const ABOUT_TPMS: &str =
    "Nothing shows that this key is in a real TPM, and a TPM hides no memory from its owner.";

/// Hosts are looked up by the system, unless `--root-hints` names a DNS tree of its own.
pub(crate) fn dialer(flags: &Flags) -> Result<Dialer> {
    if flags.root_hints.is_none() {
        return Ok(Dialer::Direct);
    }
    let recursor = Recursor::builder(flags.roots()?).build(flags.network());
    Ok(Dialer::Lookup(Arc::new(recursor)))
}

/// What `server` proves on a new connection.
pub(crate) async fn testimony(
    server: &Endpoint,
    dialer: &Dialer,
    trust: &Trust,
    deadline: Duration,
) -> Result<Testimony, Error> {
    let visit = async {
        let visit = Visit::begin(dialer.dial(server).await?, server, trust).await?;
        Ok(visit.prove(&Vendors::default()).await?.1)
    };
    timeout(deadline, visit).await?
}

pub(crate) async fn server(args: &InspectArgs, flags: &Flags) -> Result<String> {
    let place = args.server.host_and_port();
    let (dialer, trust) = (dialer(flags)?, flags.trust_unless(&args.pin)?);
    let testimony = testimony(&args.server, &dialer, &trust, DEADLINE).await;
    let testimony = testimony.with_context(|| format!("cannot inspect {place}"))?;
    let (platform, claims) = (&testimony.platform, &testimony.identity.claims);
    let caveat = |mark| match platform.kind {
        Kind::Tpm => format!("{mark}{ABOUT_TPMS}\n"),
        _ => String::new(),
    };
    Ok(if args.policy {
        let advice = "# Compare it with the measurements of software that you trust.";
        let (caveat, policy) = (caveat("# "), Policy::accepting(&testimony));
        format!("# What {place} ran when it was inspected.\n{advice}\n{caveat}{policy}")
    } else if args.json {
        let mut object = to_json(platform);
        object["claims"] = json!(claims.all());
        format!("{object}\n")
    } else {
        format!(
            "server    {place}, with evidence that was made for this connection\n{platform}{claims}{}",
            caveat("\n")
        )
    })
}

pub(crate) fn report(args: &VerifyArgs) -> Result<String> {
    let report = text::read_bytes(&args.report, MAX_FILE_BYTES)?;
    let collateral = text::read(&args.collateral, MAX_FILE_BYTES)?;
    let at = args.at.unwrap_or_else(SystemTime::now);
    let platform = Vendors::default().verify(args.kind, &report, collateral.as_bytes(), at);
    let (report, collateral) = (args.report.display(), args.collateral.display());
    let platform =
        platform.with_context(|| format!("{report} does not verify with {collateral}"))?;
    let data = &platform.data;
    Ok(match args.json {
        true => format!("{}\n", to_json(&platform)),
        false => format!("{platform}data      {data}\n\nThe report is genuine.\n"),
    })
}

fn to_json(platform: &Platform) -> Value {
    let mut object = json!(platform);
    object["measurement"] = json!(platform.launch_measurement());
    object
}
