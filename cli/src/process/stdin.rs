//! A child's stdin.

use std::{io, process::ChildStdin};

use tokio::{io::AsyncWriteExt, net::unix::pipe, sync::mpsc};

/// Writes in the background, so that a child that does not read holds nothing up. Dropping this
/// closes the pipe once everything has been written.
pub struct StdinWriter(mpsc::UnboundedSender<Vec<u8>>);

impl StdinWriter {
    pub fn new(stdin: ChildStdin) -> io::Result<Self> {
        let mut pipe = pipe::Sender::from_owned_fd(stdin.into())?;
        let (sender, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(bytes) = queue.recv().await {
                pipe.write_all(&bytes).await?;
            }
            io::Result::Ok(())
        });
        Ok(Self(sender))
    }

    /// A child is free to close its stdin, and what is written after that is dropped.
    pub fn write(&self, bytes: Vec<u8>) {
        let _ = self.0.send(bytes);
    }

    /// Waits until a write has failed, because the child has closed its end. Safe to cancel.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}
