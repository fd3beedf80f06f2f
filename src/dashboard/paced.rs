//! Work that is done only when its result is asked for, and then only for a small share of the time.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Rest for each second of work, which makes it a tenth of one core.
const REST: u32 = 9;

pub struct Paced<T> {
    latest: watch::Receiver<Option<Arc<T>>>,
    ask: SyncSender<()>,
    wake: SyncSender<()>,
    /// When the thread will next be ready to work.
    rested: Arc<Mutex<Instant>>,
}

impl<T: Send + Sync + 'static> Paced<T> {
    /// The thread ends when this is dropped.
    pub fn new(longest_rest: Duration, mut work: impl FnMut() -> Arc<T> + Send + 'static) -> Self {
        let (publish, latest) = watch::channel(None);
        let ((ask, asked), (wake, woken)): (_, (_, Receiver<()>)) = (sync_channel(1), sync_channel(1));
        let rested = Arc::new(Mutex::new(Instant::now()));
        let shared = rested.clone();
        std::thread::spawn(move || {
            while let Ok(()) = asked.recv() {
                let started = Instant::now();
                let result = work();
                let rest = (started.elapsed() * REST).min(longest_rest);
                *shared.lock().expect("nothing panics with it") = Instant::now() + rest;
                publish.send_replace(Some(result));
                let _ = woken.recv_timeout(rest);
            }
        });
        Self { latest, ask, wake, rested }
    }

    /// A new result if it can come within `patience`, and otherwise the last one.
    pub async fn get(&self, patience: Duration) -> Option<Arc<T>> {
        let mut latest = self.latest.clone();
        latest.mark_unchanged();
        let _ = self.ask.try_send(());
        if *self.rested.lock().expect("nothing panics with it") < Instant::now() + patience {
            let _ = tokio::time::timeout(patience, latest.changed()).await;
        }
        latest.borrow().clone()
    }

    /// The result of work that began after this call, without regard to rest.
    pub async fn get_last(&self) -> Option<Arc<T>> {
        let mut latest = self.latest.clone();
        // The first may have been under way already.
        for _ in 0..2 {
            latest.mark_unchanged();
            let _ = (self.ask.try_send(()), self.wake.try_send(()));
            latest.changed().await.ok()?;
        }
        latest.borrow().clone()
    }

    pub fn peek(&self) -> Option<Arc<T>> {
        self.latest.borrow().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_waits_to_be_asked_for_and_rests_after() {
        let mut count = 0;
        let paced = Paced::new(Duration::MAX, move || {
            std::thread::sleep(Duration::from_millis(100));
            count += 1;
            Arc::new(count)
        });
        tokio::time::sleep(Duration::from_millis(150)).await;
        assert_eq!(paced.peek(), None);
        assert_eq!(paced.get(Duration::from_secs(10)).await.as_deref(), Some(&1));
        for _ in 0..20 {
            assert_eq!(paced.get(Duration::from_millis(1)).await.as_deref(), Some(&1));
        }
        assert!(paced.get_last().await.as_deref() > Some(&1));
    }
}
