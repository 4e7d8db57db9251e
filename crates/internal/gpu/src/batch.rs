//! What every stage of one batch needs.

use cubecl::prelude::*;

use crate::card::Card;
use crate::keys::Resident;
use crate::plan::Plan;
use crate::tables::Tables;

pub(crate) struct Batch<'a, R: Runtime> {
    pub(crate) card: &'a Card<R>,
    pub(crate) plan: &'a Plan,
    pub(crate) tables: &'a Tables,
    pub(crate) keys: Resident<'a>,
    pub(crate) queries: usize,
}
