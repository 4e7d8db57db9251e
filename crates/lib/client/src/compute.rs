//! Arithmetic, off the async threads.

use pdns_cache::Reader;
use tokio::sync::Semaphore;

use crate::Error;

/// Each blocking thread keeps megabytes of heap, so a burst of lookups shares two.
pub(crate) async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    static THREADS: Semaphore = Semaphore::const_new(2);
    let turn = THREADS.acquire().await;
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::joining)
}

/// Encrypts the next queries ahead, in the background.
pub(crate) fn prepare(reader: &Reader) {
    let reader = reader.clone();
    tokio::spawn(compute(move || reader.prepare()));
}
