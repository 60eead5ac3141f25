//! Uploads a file in parts.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    pin::pin,
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream::FuturesUnordered};
use reqwest::Method;
use runwarden::protocol::{ErrorCode, FinishUpload, NewUpload, Upload};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::{Failure, Remote, Stamp, off_loop, part};

/// The bytes that all uploads, of artifacts and of checkpoints, hold in memory together. With the
/// coordinator's parts of 16 MiB, two are on their way while a third is read.
const BUFFER_BYTES: u32 = 48 << 20;
static BUFFER: Semaphore = Semaphore::const_new(BUFFER_BYTES as usize);
/// How often an upload is begun, if the coordinator keeps losing it.
const MOST_STARTS: u32 = 3;

#[derive(Debug)]
pub struct Uploaded {
    pub id: String,
}

impl Remote {
    /// Uploads the whole of `file`, and hashes the very bytes that it sends. `describe` is given
    /// the size. Parts that are already stored under `key` are not sent again, so a key must never
    /// be used for other bytes.
    pub async fn upload(
        &self,
        file: File,
        key: &str,
        describe: impl FnOnce(u64) -> NewUpload,
    ) -> Result<Uploaded, Failure> {
        let stamp = Stamp::of(&file.metadata()?);
        let description = describe(stamp.size);
        let source = Source {
            file: Arc::new(file),
            stamp,
        };
        let start = || {
            let request = self.request(Method::POST, &["uploads"]);
            request.header("idempotency-key", key).json(&description)
        };
        let mut starts = 0;
        loop {
            let upload: Upload = self.exchange(start).await?;
            starts += 1;
            match self.complete(upload, &source).await {
                Err(Failure::Refused(lost)) if lost.kind() == Some(ErrorCode::NotFound) => {
                    if starts == MOST_STARTS {
                        return Err(Failure::Stuck(lost));
                    }
                }
                outcome => return outcome,
            }
        }
    }

    async fn complete(&self, upload: Upload, source: &Source) -> Result<Uploaded, Failure> {
        let finish = FinishUpload::new(self.send_parts(&upload, source).await?);
        let path = ["uploads", &upload.upload_id];
        let request = || self.request(Method::POST, &path).json(&finish);
        self.exchange::<Upload>(request).await?;
        Ok(Uploaded {
            id: upload.upload_id,
        })
    }

    /// Reads the parts in order, since the hash needs that, while earlier ones are on their way.
    /// Returns the hash.
    async fn send_parts(&self, upload: &Upload, source: &Source) -> Result<String, Failure> {
        let size = source.stamp.size;
        let part_bytes = upload.part_bytes.max(1);
        let mut hasher = Sha256::new();
        let mut sending = FuturesUnordered::new();
        for (number, index) in (1..).zip(0..size.div_ceil(part_bytes).max(1)) {
            let offset = index * part_bytes;
            let length = part_bytes.min(size - offset);
            let so_far = hasher.clone();
            let mut reading = pin!(async move {
                let reserved = BUFFER.acquire_many(length.min(BUFFER_BYTES.into()) as u32);
                let memory = reserved.await.expect("the semaphore is never closed");
                let read = source.read(offset, length, so_far).await;
                read.map(|(bytes, hasher)| (memory, bytes, hasher))
            });
            let (memory, bytes, advanced) = loop {
                tokio::select! {
                    read = &mut reading => break read?,
                    Some(sent) = sending.next() => sent?,
                }
            };
            hasher = advanced;
            if !upload.done && !upload.parts.contains(&number) {
                let sent = part::put(self, &upload.upload_id, number, bytes);
                sending.push(sent.inspect(move |_| drop(memory)));
            }
        }
        sending.try_collect::<()>().await?;
        Ok(format!("{:x}", hasher.finalize()))
    }
}

#[derive(Clone)]
struct Source {
    file: Arc<File>,
    stamp: Stamp,
}

impl Source {
    async fn read(
        &self,
        offset: u64,
        length: u64,
        mut hasher: Sha256,
    ) -> Result<(Bytes, Sha256), Failure> {
        let source = self.clone();
        // The allocator keeps freed memory for each thread apart, so one thread makes all buffers.
        let mut bytes = Vec::with_capacity(length as usize);
        off_loop(move || {
            let mut file = &*source.file;
            file.seek(SeekFrom::Start(offset))?;
            file.take(length).read_to_end(&mut bytes)?;
            source.stamp.check(file)?;
            if bytes.len() as u64 != length {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            hasher.update(&bytes);
            Ok((bytes.into(), hasher))
        })
        .await
    }
}
