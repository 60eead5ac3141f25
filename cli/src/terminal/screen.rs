//! Shows events on stdout from a thread of its own, so that a stuck terminal holds up nothing.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use super::render::Renderer;

/// Events are skipped while this many bytes wait to be shown.
const BACKLOG_BYTES: usize = 16 * 1024 * 1024;

enum Message {
    Events(Vec<u8>),
    Flush(mpsc::Sender<()>),
}

#[derive(Default)]
struct Counts {
    waiting_bytes: AtomicUsize,
    skipped_events: AtomicUsize,
}

pub struct Screen {
    messages: mpsc::Sender<Message>,
    counts: Arc<Counts>,
}

impl Screen {
    pub fn start() -> Self {
        let (messages, inbox) = mpsc::channel();
        let counts = Arc::<Counts>::default();
        let shared = Arc::clone(&counts);
        std::thread::spawn(move || print(inbox, &shared));
        Self { messages, counts }
    }

    /// Shows events, one on each line.
    pub fn show(&self, lines: Vec<u8>) {
        if self.counts.waiting_bytes.load(Relaxed) > BACKLOG_BYTES {
            let events = memchr::memchr_iter(b'\n', &lines).count();
            self.counts.skipped_events.fetch_add(events, Relaxed);
        } else {
            self.counts
                .waiting_bytes
                .fetch_add(lines.capacity(), Relaxed);
            let _ = self.messages.send(Message::Events(lines));
        }
    }

    /// Blocks until every event has been shown, or until stdout has taken nothing for `patience`.
    pub fn flush(&self, patience: Duration) {
        let (done, finished) = mpsc::channel();
        let _ = self.messages.send(Message::Flush(done));
        let mut waiting = self.counts.waiting_bytes.load(Relaxed);
        while finished.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Timeout) {
            let before = std::mem::replace(&mut waiting, self.counts.waiting_bytes.load(Relaxed));
            if before == waiting {
                return;
            }
        }
    }
}

fn print(inbox: mpsc::Receiver<Message>, counts: &Counts) -> std::io::Result<()> {
    let mut renderer = Renderer::default();
    for message in inbox {
        let mut text = String::new();
        match &message {
            Message::Events(lines) => {
                for event in String::from_utf8_lossy(lines).lines() {
                    renderer.render(event, &mut text);
                }
                counts.waiting_bytes.fetch_sub(lines.capacity(), Relaxed);
            }
            Message::Flush(_) => renderer.finish(&mut text),
        }
        if counts.waiting_bytes.load(Relaxed) == 0
            && let skipped @ 1.. = counts.skipped_events.swap(0, Relaxed)
        {
            renderer.finish(&mut text);
            text.push_str(&format!(
                "… {skipped} events came too fast to show here; they are in the run's log\n"
            ));
        }
        let mut stdout = std::io::stdout().lock();
        stdout.write_all(text.as_bytes())?;
        stdout.flush()?;
        if let Message::Flush(done) = message {
            let _ = done.send(());
        }
    }
    Ok(())
}
