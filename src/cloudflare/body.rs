//! Reads bodies within limits of size, time and memory.

use std::{ops::Deref, time::Duration};

use wasm_bindgen::JsCast;
use worker::js_sys::Uint8Array;

use super::{
    budget::Share,
    js::{self, Chunk, Message, Reader},
    time::within,
};
use crate::{
    engine::{
        budget::{Budget, LONGEST_LEASE},
        fault::{Fault, Result},
    },
    protocol::{ErrorCode, limits},
};

/// Bodies up to this size are not counted against the budget.
const SMALL: usize = 128 << 10;
/// How long an unwanted body is read for: in all, and while nothing comes.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);
const DRAIN_PAUSE: Duration = Duration::from_secs(2);

/// Drop it before any long wait: it holds part of the budget.
pub struct Body {
    bytes: Vec<u8>,
    _share: Option<Share>,
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `run` is the run that the request is about, if there is one.
pub async fn of_request(
    request: &Message,
    content_length: Option<String>,
    run: Option<&str>,
) -> Result<Body> {
    let too_large = || Fault::too_large("the request's body", limits::BODY_BYTES);
    match content_length.and_then(|length| length.parse::<u64>().ok()) {
        Some(length) if length > limits::BODY_BYTES as u64 => return Err(too_large()),
        // The runtime holds a body to its declared length, so this one can be read in one piece.
        Some(length) if length <= SMALL as u64 => {
            let bytes = Uint8Array::new(&js::settle(request.array_buffer()).await?).to_vec();
            return Ok(Body {
                bytes,
                _share: None,
            });
        }
        _ => {}
    }
    // Only the bytes that have arrived count, so that an upload which is stuck holds no more.
    let mut share = Some(Share::new(Budget::Incoming, run));
    let mut admit = |bytes: usize| {
        let fault = if bytes > limits::BODY_BYTES {
            too_large()
        } else if bytes > SMALL && !share.as_mut().is_some_and(|share| share.grow_to(bytes)) {
            ErrorCode::Unavailable
                .because("too many large requests are being read at once; try again")
        } else {
            return Ok(());
        };
        share = None;
        Err(fault)
    };
    let too_slow =
        || ErrorCode::RequestTimeout.because("the request's body took over 2m to arrive");
    let bytes = within(LONGEST_LEASE, read(request, &mut admit))
        .await
        .ok_or_else(too_slow)??;
    Ok(Body {
        bytes,
        _share: share,
    })
}

/// Reads a whole body, asking `admit` about its size so far.
pub async fn read(
    message: &Message,
    admit: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut chunks = Chunks::of(message)?;
    // The chunks stay outside wasm's memory, which never shrinks, until their total is known.
    let (mut parts, mut length) = (Vec::new(), 0);
    while let Some(chunk) = chunks.next().await? {
        length += chunk.length() as usize;
        if let Err(fault) = admit(length) {
            drop(parts);
            chunks.discard().await;
            return Err(fault);
        }
        parts.push(chunk);
    }
    let mut bytes = Vec::with_capacity(length);
    parts.iter().for_each(|part| bytes.extend(part.to_vec()));
    Ok(bytes)
}

/// Reads and drops a body that nothing has read. A reply that comes while the client is still
/// sending often reaches it as a broken connection instead.
pub async fn drain(request: &Message) {
    if !request.body_used()
        && let Ok(chunks @ Chunks(Some(_))) = Chunks::of(request)
    {
        chunks.discard().await;
    }
}

/// A body, piece by piece. Unlike `worker`'s stream, it tells a broken body from a complete one.
pub struct Chunks(Option<Reader>);

impl Chunks {
    pub fn of(message: &Message) -> Result<Self> {
        Ok(Self(message.body().map(|body| body.reader()).transpose()?))
    }

    pub async fn next(&mut self) -> Result<Option<Uint8Array>> {
        let Some(reader) = &self.0 else {
            return Ok(None);
        };
        Ok(js::settle(reader.read())
            .await?
            .unchecked_into::<Chunk>()
            .value())
    }

    async fn discard(mut self) {
        let mut room = 4 * limits::BODY_BYTES;
        let discard = async {
            while room > 0
                && let Some(Ok(Some(chunk))) = within(DRAIN_PAUSE, self.next()).await
            {
                room = room.saturating_sub(chunk.length() as usize);
            }
        };
        within(DRAIN_LIMIT, discard).await;
    }
}
