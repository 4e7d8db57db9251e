//! Arithmetic, off the async threads.

use pdns_cache::Reader;
use tokio::sync::Semaphore;

use crate::Error;

/// They share no thread, or a query would wait for a check whose time depends on its slot.
pub(crate) static ENCRYPTING: Threads = Threads(Semaphore::const_new(2));
pub(crate) static DECRYPTING: Threads = Threads(Semaphore::const_new(1));

/// Each blocking thread keeps megabytes of heap, so a burst of lookups shares a few.
pub(crate) struct Threads(Semaphore);

impl Threads {
    pub(crate) async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.0.acquire().await;
        let work = move || {
            let _turn = turn;
            work()
        };
        tokio::task::spawn_blocking(work)
            .await
            .map_err(Error::joining)
    }
}

/// Encrypts the next queries ahead, in the background.
pub(crate) fn prepare(reader: &Reader) {
    let reader = reader.clone();
    tokio::spawn(ENCRYPTING.run(move || reader.prepare()));
}
