//! The router's part in uploads and downloads. The run's object admits the request and says where
//! in the bucket the bytes belong, and they then stream between the client and the bucket. So a
//! large file keeps no object busy, and costs no memory.

use wasm_bindgen::JsCast;

use super::{
    body,
    environment::Env,
    forwarding::{self, MULTIPART, OBJECT, PART_BYTES, PART_LOST, PART_TAG, SPAN},
    http::Request,
    js::{self, Message, ResponseCopy},
};
use crate::{
    engine::{
        fault::{Fault, Result},
        files::Span,
    },
    protocol::{ErrorCode, INSTANCE_HEADER, RunId},
};

/// Stores one part, and gives the object's last reply.
pub async fn put_part(request: &Request, env: &Env, id: &RunId, number: usize) -> Result<Message> {
    let bytes = match request.message.body() {
        Some(_) => request.header("content-length").unwrap_or_default(),
        None => "0".to_owned(),
    };
    let admitted = tell(request, env, id, PART_BYTES, &bytes).await?;
    let headers = admitted.headers();
    let Some((object, multipart)) = headers.value(OBJECT).zip(headers.value(MULTIPART)) else {
        // It was refused, or it is already stored.
        body::drain(&request.message).await;
        return Ok(admitted);
    };
    let bucket = env.files()?;
    let stored = bucket.put_part(&object, &multipart, number, request.message.body());
    match stored.await? {
        Some(tag) => tell(request, env, id, PART_TAG, &tag).await,
        None => tell(request, env, id, PART_LOST, "true").await,
    }
}

/// Puts the bytes into the object's reply to a download, which has all of its headers already.
pub async fn fill(reply: Message, env: &Env) -> Result<Message> {
    let headers = reply.headers();
    let Some((object, span)) = headers.value(OBJECT).zip(headers.value(SPAN)) else {
        return Ok(reply);
    };
    let span = read_span(&span).ok_or_else(|| Fault::unreadable("the object named no bytes"))?;
    let bucket = env.files()?;
    let body = bucket.read(&object, span).await?.ok_or_else(|| {
        ErrorCode::NotFound
            .because("the file was removed from the bucket, or has just been replaced")
    })?;
    let filled: Message = ResponseCopy::new(Some(body), &reply)?.unchecked_into();
    filled.headers().delete(OBJECT)?;
    filled.headers().delete(SPAN)?;
    Ok(filled)
}

fn read_span(header: &str) -> Option<Span> {
    let (offset, length) = header.split_once(' ')?;
    Some(Span {
        offset: offset.parse().ok()?,
        length: length.parse().ok()?,
    })
}

/// Sends the object a part's request without its body. Only the headers named here are passed on,
/// so a client cannot say for itself that a part is stored.
async fn tell(
    request: &Request,
    env: &Env,
    id: &RunId,
    name: &str,
    value: &str,
) -> Result<Message> {
    let given = |name| request.header(name).unwrap_or_default().into();
    let headers = js::object(&[
        ("authorization", &given("authorization")),
        (INSTANCE_HEADER, &given(INSTANCE_HEADER)),
        (name, &value.into()),
    ]);
    let init = js::object(&[("method", &"PUT".into()), ("headers", &headers)]);
    let stub = env.thread(id.object_name())?;
    let reply = js::settle(stub.fetch(&request.url.as_str().into(), &init)).await;
    Ok(reply.map_err(forwarding::unreachable)?.unchecked_into())
}
