//! The signals that ask this program to stop.

use std::io;

use tokio::signal::unix::{self, SignalKind};

/// Listens for SIGTERM, SIGINT, SIGHUP and SIGQUIT.
pub struct Interrupts(Vec<(i32, unix::Signal)>);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::terminate(), SignalKind::interrupt()];
        let from_terminal = [SignalKind::hangup(), SignalKind::quit()];
        kinds.extend(from_terminal.into_iter().filter(|kind| !is_ignored(*kind)));
        let listen = |kind: SignalKind| Ok((kind.as_raw_value(), unix::signal(kind)?));
        kinds
            .into_iter()
            .map(listen)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    /// Waits for the next signal, and returns its number. Safe to cancel.
    pub async fn next(&mut self) -> i32 {
        std::future::poll_fn(|context| {
            let mut signals = self.0.iter_mut();
            let ready = signals.find_map(|(number, signal)| {
                signal.poll_recv(context).is_ready().then_some(*number)
            });
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }
}

/// Whether a parent such as `nohup` asked for the signal to be ignored.
fn is_ignored(kind: SignalKind) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(kind.as_raw_value(), std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
