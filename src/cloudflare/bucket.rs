//! The R2 bucket that holds files. Nothing else knows R2's interface.
//!
//! Bytes go in and come out as the runtime's own streams, so they never enter wasm's memory.

use wasm_bindgen::prelude::*;
use worker::js_sys::{Array, Promise};

use super::js::{self, Readable};
use crate::{
    engine::{
        fault::{Fault, Result},
        files::{Span, StoredFile},
    },
    protocol::ErrorCode,
};

/// R2's `NoSuchUpload` and `InvalidPart`. A binding gives the code only at the end of its message.
const LOST_CODES: [&str; 2] = ["(10024)", "(10025)"];

#[wasm_bindgen]
extern "C" {
    pub type Bucket;
    #[wasm_bindgen(method, catch)]
    fn head(this: &Bucket, key: &str) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn get(this: &Bucket, key: &str, options: &JsValue) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn delete(this: &Bucket, keys: &Array) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = createMultipartUpload)]
    fn create(this: &Bucket, key: &str) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = resumeMultipartUpload)]
    fn resume(this: &Bucket, key: &str, multipart: &str) -> Result<Multipart, JsValue>;

    type Multipart;
    #[wasm_bindgen(method, catch, js_name = uploadPart)]
    fn upload(this: &Multipart, number: usize, body: Option<Readable>) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn complete(this: &Multipart, parts: &Array) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn abort(this: &Multipart) -> Result<Promise, JsValue>;
}

impl Bucket {
    /// Opens an upload, and gives the bucket's name for it.
    pub(super) async fn open(&self, object: &str) -> Result<String> {
        let upload = js::settle(self.create(object)).await.map_err(failure)?;
        text(&upload, "uploadId")
    }

    /// Stores a part and gives its tag, or `None` if the bucket has lost the upload.
    pub(super) async fn put_part(
        &self,
        object: &str,
        multipart: &str,
        number: usize,
        body: Option<Readable>,
    ) -> Result<Option<String>> {
        let upload = self.resume(object, multipart)?;
        let part = unless_lost(js::settle(upload.upload(number, body)).await)?;
        part.map(|part| text(&part, "etag")).transpose()
    }

    /// Joins a file's parts. This is `false` if the bucket has lost the upload or one of them.
    pub(super) async fn join(&self, file: &StoredFile) -> Result<bool> {
        let Some(multipart) = &file.multipart else {
            return Ok(true);
        };
        let object = file.object();
        let parts = (1_u32..).zip(&file.parts).map(|(number, tag)| {
            js::object(&[
                ("partNumber", &number.into()),
                ("etag", &tag.as_deref().into()),
            ])
        });
        let upload = self.resume(&object, multipart)?;
        let joined = js::settle(upload.complete(&parts.collect())).await;
        // An earlier request may have joined them, and then been cut off.
        if joined.is_err() {
            let found = js::settle(self.head(&object)).await.map_err(failure)?;
            if found.is_object() {
                return Ok(true);
            }
        }
        Ok(unless_lost(joined)?.is_some())
    }

    pub(super) async fn abandon(&self, object: &str, multipart: &str) -> Result<()> {
        unless_lost(js::settle(self.resume(object, multipart)?.abort()).await).map(drop)
    }

    /// Some of an object's bytes, or `None` if there is no such object.
    pub(super) async fn read(&self, object: &str, span: Span) -> Result<Option<Readable>> {
        let range = js::object(&[
            ("offset", &(span.offset as f64).into()),
            ("length", &(span.length as f64).into()),
        ]);
        let found = self.get(object, &js::object(&[("range", &range)]));
        let found = js::settle(found).await.map_err(failure)?;
        Ok((found.is_object()).then(|| js::property(&found, "body").unchecked_into()))
    }

    /// Uploads are abandoned first, so that none can become an object after its key was deleted.
    pub(super) async fn remove(&self, files: &[StoredFile]) -> Result<()> {
        let keys = Array::new();
        for file in files {
            let object = file.object();
            if let Some(multipart) = &file.multipart {
                self.abandon(&object, multipart).await?;
            }
            keys.push(&object.into());
        }
        js::settle(self.delete(&keys)).await.map_err(failure)?;
        Ok(())
    }
}

fn text(reply: &JsValue, name: &str) -> Result<String> {
    (js::property(reply, name).as_string())
        .ok_or_else(|| ErrorCode::Unavailable.because(format!("R2's reply has no {name}")))
}

fn unless_lost(result: Result<JsValue, JsValue>) -> Result<Option<JsValue>> {
    match result.map_err(failure) {
        Err(fault) if LOST_CODES.iter().any(|code| fault.message.contains(code)) => Ok(None),
        result => result.map(Some),
    }
}

fn failure(error: JsValue) -> Fault {
    ErrorCode::Unavailable.because(format!("R2 failed: {}", Fault::from(error).message))
}
