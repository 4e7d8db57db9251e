//! The public record of making the key with no dealer: Pedersen's protocol, as in the FROST paper.

use std::collections::BTreeMap;

use frost_ed25519::keys::PublicKeyPackage;
use frost_ed25519::keys::dkg::round1::Package;
use serde::{Deserialize, Serialize};

use super::charter::{Charter, MemberId};

/// Far more than a sealed scalar takes.
const MAX_SEALED_BYTES: usize = 256;

/// A value that only one member can read (RFC 9180).
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sealed {
    pub(crate) encapsulation: [u8; 32],
    pub(crate) ciphertext: Vec<u8>,
}

/// It is kept for ever, since a member's share follows from it and the member's own secret.
///
/// Each round takes one statement from every member. A method returns whether its statement is
/// one that an honest member could have made.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Keygen {
    pub(crate) polynomials: BTreeMap<MemberId, Package>,
    pub(crate) evaluations: BTreeMap<MemberId, Vec<Sealed>>,
    pub(crate) receipts: BTreeMap<MemberId, Option<MemberId>>,
}

impl Keygen {
    pub(super) fn polynomial(&mut self, charter: &Charter, from: MemberId, it: Package) -> bool {
        let degree = it.commitment().serialize().map(|points| points.len());
        degree == Ok(charter.quorum()) && insert_once(&mut self.polynomials, from, it)
    }

    /// `all` is the number of members.
    pub(super) fn evaluations(&mut self, all: usize, from: MemberId, it: Vec<Sealed>) -> bool {
        self.polynomials.len() == all
            && it.len() == all - 1
            && it.iter().all(|it| it.ciphertext.len() <= MAX_SEALED_BYTES)
            && insert_once(&mut self.evaluations, from, it)
    }

    pub(super) fn receipt(&mut self, all: usize, from: MemberId, it: Option<MemberId>) -> bool {
        it.is_none_or(|accused| accused.index() < all)
            && (it.is_some() || self.evaluations.len() == all)
            && insert_once(&mut self.receipts, from, it)
    }

    /// The zone's key, once every member has its share.
    pub(super) fn outcome(&self, charter: &Charter) -> Option<PublicKeyPackage> {
        let has_share = |id| self.receipts.get(&id) == Some(&None);
        if !charter.ids().all(has_share) {
            return None;
        }
        let all = self.polynomials.iter();
        let commitments = all.map(|(id, it)| (id.frost(), it.commitment())).collect();
        let key = PublicKeyPackage::from_dkg_commitments(&commitments).ok()?;
        key.serialize().is_ok().then_some(key)
    }
}

fn insert_once<T>(round: &mut BTreeMap<MemberId, T>, from: MemberId, value: T) -> bool {
    !round.contains_key(&from) && round.insert(from, value).is_none()
}
