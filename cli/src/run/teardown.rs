//! Stops every process, and then the relay.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::work::{SHORT_WAIT, Work};
use crate::{process::Interrupts, relay::Relay};

pub const OVERRUN: &str = "teardown.timeout";
const RELAY_DRAIN: Duration = Duration::from_secs(2);

/// Gives the time by which the rest, the delivery of the exit, should be done. A signal cuts the
/// grace short.
pub async fn stop_all(
    work: &mut Work<'_>,
    relay: Relay,
    grace: Duration,
    interrupts: &mut Interrupts,
) -> Instant {
    work.watchers.clear();
    let (tree, limit) = (Arc::clone(&work.tree), work.job.tuning.teardown_timeout);
    let politely = async {
        tokio::select! {
            biased;
            () = tree.terminate() => {}
            () = sleep(grace) => {}
            _ = interrupts.next() => {}
        }
    };
    {
        tokio::pin!(politely);
        if work
            .record_until(timeout(SHORT_WAIT, &mut politely))
            .await
            .is_err()
        {
            work.begin_wait();
            work.record_until(politely).await;
        }
    }

    // The shares leave time to report the exit, whatever overruns.
    let deadline = Instant::now() + limit;
    let reaped = work
        .foreground
        .as_ref()
        .map(|foreground| foreground.process.exited());
    let kill = async {
        tree.kill(None).await;
        if let Some(reaped) = reaped {
            reaped.await;
        }
    };
    if work.record_until(timeout(limit / 2, kill)).await.is_err() {
        let survivors = tree.survivors().join(", ");
        work.journal
            .warn(OVERRUN, &format!("still alive after SIGKILL: {survivors}"));
    }
    if let open @ 1.. = relay.close(RELAY_DRAIN.min(limit / 4)).await {
        work.journal.warn(
            OVERRUN,
            &format!("the relay closed with calls still open: {open}"),
        );
    }
    deadline
}
