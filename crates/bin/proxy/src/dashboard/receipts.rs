//! The last actions, so that each can be told, undone, and not done twice.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::view::Fields;
use crate::rules::Receipt;

const MAX_KEPT: usize = 16;
/// Within this time the same form is an impatient second tap.
const ECHO: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Receipts(Mutex<VecDeque<Arc<Kept>>>);

pub(super) struct Kept {
    /// It is random, so that a page from before a restart finds none.
    pub(super) id: String,
    pub(super) receipt: Receipt,
    /// The link to where the user came from.
    pub(super) back: String,
    pub(super) form: Fields,
    made: Instant,
}

impl Receipts {
    pub(super) fn find(&self, id: &str) -> Option<Arc<Kept>> {
        self.0.lock().iter().find(|it| it.id == id).cloned()
    }

    /// Does what a form asks, unless it has just been done and still holds. Returns the receipt's id.
    pub(super) fn once(
        &self,
        form: &Fields,
        holds: impl Fn(&Receipt) -> bool,
        act: impl FnOnce() -> Result<(Receipt, String)>,
    ) -> Result<String> {
        let mut all = self.0.lock();
        let is_echo = |it: &&Arc<Kept>| it.form == *form && it.made.elapsed() < ECHO;
        if let Some(last) = all.front().filter(is_echo).filter(|it| holds(&it.receipt)) {
            return Ok(last.id.clone());
        }
        let ((receipt, back), id) = (act()?, format!("{:x}", rand::random::<u64>()));
        all.push_front(Arc::new(Kept {
            id: id.clone(),
            receipt,
            back,
            form: form.clone(),
            made: Instant::now(),
        }));
        all.truncate(MAX_KEPT);
        Ok(id)
    }
}
