//! Why an entry is held. The cache keeps this for us, as the entry's standing.

use pdns_cache::Standing;

/// From the strongest claim on a full slot to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A zone file has it, so nothing changes it and no replica gets it.
    Zone,
    /// The list has it at this rank, from 0, so it is kept fresh.
    Listed(u32),
    /// Someone asked for it, and it may have been learned. Entries of this group share a part of each slot.
    Pushed(u32),
}

impl From<Origin> for Standing {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Zone => Self::Listed(0),
            Origin::Listed(rank) => Self::Listed(rank + 1),
            Origin::Pushed(group) => Self::Pushed(group),
        }
    }
}

impl From<Standing> for Origin {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Listed(0) => Self::Zone,
            Standing::Listed(place) => Self::Listed(place - 1),
            Standing::Pushed(group) | Standing::Learned(group) => Self::Pushed(group),
            _ => unreachable!("every standing was made from an origin"),
        }
    }
}
