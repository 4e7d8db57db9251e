//! Why an entry is held. The cache keeps this for us, as the entry's standing.

use pdns_cache::Standing;
use pdns_serve::Rank;

/// Stands for a registrable domain, alike on every node and in every release, since it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group(pub(crate) u32);

/// From the strongest claim on a full slot to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A zone file has it, so nothing changes it and no replica gets it.
    Zone,
    /// The list has it at this rank, so it is kept fresh.
    Listed(Rank),
    /// Someone asked for it, and it may have been learned. Entries of this group share a part of each slot.
    Pushed(Group),
}

impl From<Origin> for Standing {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Zone => Self::Listed(0),
            Origin::Listed(Rank(rank)) => Self::Listed(rank + 1),
            Origin::Pushed(Group(group)) => Self::Pushed(group),
        }
    }
}

impl From<Standing> for Origin {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Listed(0) => Self::Zone,
            Standing::Listed(place) => Self::Listed(Rank(place - 1)),
            Standing::Pushed(group) | Standing::Learned(group) => Self::Pushed(Group(group)),
            _ => unreachable!("every standing was made from an origin"),
        }
    }
}
