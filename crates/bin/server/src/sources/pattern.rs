//! Finds what a pattern such as `*.frame.example` may answer, by asking for made-up labels.

use futures_util::future::try_join_all;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_recursor::{Reason, Recursor, Resolution};

/// A server that picks among few answers by the label would too often give two labels the same.
const PROBES: usize = 3;

/// What every label in the place of the star resolves to, or `None` if they differ or do not exist.
pub(super) async fn resolve(
    recursor: &Recursor,
    pattern: &Name,
    kind: RecordType,
) -> Result<Option<Resolution>, Reason> {
    let made_up = |_| {
        let label = format!("{:016x}", rand::random::<u64>());
        pattern.base_name().prepend_label(label).ok()
    };
    let Some(names) = (0..PROBES).map(made_up).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let probes = try_join_all(names.iter().map(|name| recursor.renew(name, kind))).await;
    let mut probes = probes.map_err(|failure| failure.reason)?;
    let is_alike = probes.iter().all(|probe| alike(probe, &probes[0]));
    Ok(is_alike.then(|| generalise(probes.swap_remove(0), pattern)))
}

/// Whether both exist, and have the same alias, a record in common, or no record of the type.
/// A CDN gives each question a few addresses out of many, so no more can be asked.
fn alike(a: &Resolution, b: &Resolution) -> bool {
    fn own(found: &Resolution) -> Vec<&RData> {
        let is_own = |record: &&Record| record.name == *found.query.name() && is_data(record);
        let records = found.answers.iter().filter(is_own);
        records.map(|record| &record.data).collect()
    }
    let (ours, theirs) = (own(a), own(b));
    let shared = ours == theirs || ours.iter().any(|data| theirs.contains(data));
    shared && a.code == ResponseCode::NoError
}

/// Its signatures and proofs hold for the made-up label alone, so they go.
fn generalise(mut found: Resolution, pattern: &Name) -> Resolution {
    found.answers.retain(is_data);
    found.authorities.retain(is_data);
    for record in &mut found.answers {
        if record.name == *found.query.name() {
            record.name = pattern.clone();
        }
    }
    found.query.set_name(pattern.clone());
    (found.secure, found.source) = (false, None);
    found
}

fn is_data(record: &Record) -> bool {
    !record.record_type().is_dnssec()
}
