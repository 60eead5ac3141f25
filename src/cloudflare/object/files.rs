//! The routes for artifacts and checkpoints, and the removal of discarded ones.
//!
//! The object opens and finishes uploads itself. The router moves their bytes: see `transfer.rs`.

use std::rc::Rc;

use worker::{Response, js_sys::decode_uri_component, wasm_bindgen_futures::spawn_local};

use super::Object;
use crate::{
    cloudflare::{
        bucket::Bucket,
        forwarding::{IDEMPOTENCY_KEY, MULTIPART, OBJECT, PART_BYTES, PART_LOST, PART_TAG, SPAN},
        http::{Request, no_content, reply, with_headers},
        outgoing::limited,
        random,
        route::FileRoute,
    },
    engine::{
        fault::{Fault, Result},
        files::{Download, StoredFile, UploadInput, UploadStep},
        json,
        text::hex,
        thread::{Input, REMOVAL_LIMIT},
    },
    protocol::{FinishUpload, RunId},
};

/// The run that a request is about, and the agent that sent it.
struct Uploader<'a> {
    object: &'a Rc<Object>,
    run: &'a RunId,
    instance: Option<&'a str>,
}

impl Object {
    pub(super) async fn serve_files(
        self: &Rc<Self>,
        request: &Request,
        id: &RunId,
        route: FileRoute<'_>,
    ) -> Result<Response> {
        let bucket = self.env.files()?;
        let instance = request.instance()?;
        let instance = instance.as_deref();
        let uploader = Uploader {
            object: self,
            run: id,
            instance,
        };
        match route {
            FileRoute::Artifacts => self.read(|thread, _| Ok(reply(200, &thread.artifacts(id)?))),
            FileRoute::Artifact(path) => {
                let name = decode_uri_component(path)
                    .map_err(|_| Fault::invalid("the name is not percent-encoded UTF-8"))?;
                let file = self.read(|thread, _| thread.artifact(id, &String::from(name)))?;
                Ok(download(request, &file))
            }
            FileRoute::Checkpoints => {
                self.read(|thread, _| Ok(reply(200, &thread.checkpoints(id, instance)?)))
            }
            FileRoute::Checkpoint(checkpoint_id) => {
                let file = self.read(|thread, _| thread.checkpoint(id, instance, checkpoint_id))?;
                Ok(download(request, &file))
            }
            FileRoute::StartUpload => uploader.start(request, &bucket).await,
            FileRoute::Part(upload_id, number) => uploader.part(request, upload_id, number),
            FileRoute::FinishUpload(upload_id) => {
                uploader.finish(request, upload_id, &bucket).await
            }
        }
    }

    pub(super) fn remove_files(self: &Rc<Self>, files: Vec<StoredFile>) {
        let this = Rc::clone(self);
        spawn_local(async move {
            let removal = async { this.env.files()?.remove(&files).await };
            let removal = async { removal.await.map_err(|fault| fault.message) };
            let result = limited(REMOVAL_LIMIT, removal).await;
            // If this cannot be stored, the files are removed again.
            let _ = this.handle(Input::FilesRemoved { files, result });
        });
    }
}

impl Uploader<'_> {
    async fn start(&self, request: &Request, bucket: &Bucket) -> Result<Response> {
        let key = request.name_header(IDEMPOTENCY_KEY)?;
        let mut file = self.ask(UploadInput::Start {
            request: json::request(&request.body().await?)?,
            key,
            fresh_id: hex(&random::<16>()?),
        })?;
        if file.needs_opening() {
            let object = file.object();
            let multipart = bucket.open(&object).await?;
            let opened = self.step(&file.id, UploadStep::Opened(multipart.clone()));
            // Another request may have opened it meanwhile, or discarded it. If this one cannot be
            // abandoned it does no harm: it holds no bytes, and R2 drops it after a week.
            if !(opened.as_ref()).is_ok_and(|file| file.multipart.as_ref() == Some(&multipart)) {
                let _ = bucket.abandon(&object, &multipart).await;
            }
            file = opened?;
        }
        Ok(reply(200, &file.progress()))
    }

    /// The router sends this request before it stores a part, and again afterwards.
    fn part(&self, request: &Request, upload_id: &str, number: usize) -> Result<Response> {
        let outcome = match request.header(PART_TAG) {
            Some(tag) => Some(UploadStep::PartStored { number, tag }),
            None => request.header(PART_LOST).map(|_| UploadStep::Lost),
        };
        if let Some(outcome) = outcome {
            return self.step(upload_id, outcome).map(|_| no_content(204));
        }
        let bytes = (request.header(PART_BYTES)).and_then(|bytes| bytes.parse().ok());
        let file = self.step(upload_id, UploadStep::SendingPart { number, bytes })?;
        let object = file.object();
        let place = (file.multipart.as_deref())
            .filter(|_| file.needs_part(number))
            .map(|multipart| [(OBJECT, object.as_str()), (MULTIPART, multipart)]);
        Ok(with_headers(no_content(204), place.into_iter().flatten()))
    }

    async fn finish(
        &self,
        request: &Request,
        upload_id: &str,
        bucket: &Bucket,
    ) -> Result<Response> {
        let FinishUpload { sha256 } = json::request(&request.body().await?)?;
        let file = self.step(upload_id, UploadStep::Finishing(sha256.clone()))?;
        let outcome = if bucket.join(&file).await? {
            UploadStep::Finished(sha256)
        } else {
            UploadStep::Lost
        };
        Ok(reply(200, &self.step(upload_id, outcome)?.progress()))
    }

    fn step(&self, upload_id: &str, step: UploadStep) -> Result<StoredFile> {
        self.ask(UploadInput::Step(upload_id, step))
    }

    fn ask(&self, input: UploadInput<'_>) -> Result<StoredFile> {
        self.object.ask(Input::Upload {
            run: self.run,
            instance: self.instance,
            input,
        })
    }
}

/// The reply to a download, without its bytes. The router adds those.
fn download(request: &Request, file: &StoredFile) -> Response {
    let [range, if_range] = ["range", "if-range"].map(|name| request.header(name));
    let (response, headers) = match Download::plan(file, range.as_deref(), if_range.as_deref()) {
        Ok(Download {
            status,
            span,
            mut headers,
        }) => {
            if span.length > 0 {
                headers.push((OBJECT, file.object()));
                headers.push((SPAN, format!("{} {}", span.offset, span.length)));
            }
            (no_content(status), headers)
        }
        Err(fault) => (
            reply(fault.status(), &fault.reply()),
            vec![("content-range", format!("bytes */{}", file.size()))],
        ),
    };
    let headers = headers.iter().map(|(name, value)| (*name, value.as_str()));
    with_headers(response, headers)
}
