//! The routes for artifacts and checkpoints.

use runwarden::protocol::{Artifacts, Checkpoints, FinishUpload, NewUpload, Upload};
use serde_json::{Value, json};

use crate::{
    agent::from_claimant,
    operation::{Operation, Paths, Who, name_schema},
    schemas::Schemas,
};

const BYTES: &str = "application/octet-stream";

pub fn artifacts(paths: &mut Paths, schemas: &Schemas) {
    paths.add(
        "GET /runs/{id}/artifacts",
        Who::Viewer,
        Operation::new("listArtifacts", "Lists a run's artifacts")
            .describe("More may come while the record has `collecting`.")
            .reply(200, "The whole ones.", schemas.reply::<Artifacts>()),
    );
    let operation = Operation::new("getArtifact", "Downloads an artifact").path(
        "name",
        text(),
        "The artifact's name, percent-encoded. Its slashes may be left as they are.",
    );
    paths.add(
        "GET /runs/{id}/artifacts/{name}",
        Who::Viewer,
        downloads(operation, "*/*"),
    );
}

pub fn checkpoints(paths: &mut Paths, schemas: &Schemas) {
    paths.add(
        "GET /_agent/{id}/checkpoints",
        Who::Agent,
        needs_bucket("listCheckpoints", "Lists the thread's checkpoints").reply(
            200,
            "Two at most, newest first.",
            schemas.reply::<Checkpoints>(),
        ),
    );
    let operation = needs_bucket("getCheckpoint", "Downloads a checkpoint")
        .path("checkpointId", text(), "The checkpoint.")
        .error(404, "not_found");
    paths.add(
        "GET /_agent/{id}/checkpoints/{checkpointId}",
        Who::Agent,
        downloads(operation, BYTES),
    );
}

pub fn uploads(paths: &mut Paths, schemas: &Schemas) {
    let about_an_upload = |id, summary| {
        needs_bucket(id, summary)
            .path("uploadId", text(), "The upload.")
            .error(404, "not_found")
    };
    paths.add(
        "POST /_agent/{id}/uploads",
        Who::Agent,
        needs_bucket(
            "startUpload",
            "Starts to upload an artifact or a checkpoint",
        )
        .describe("Repeat it, with the same key, to learn which parts are stored.")
        .required_header("Idempotency-Key", name_schema(), "Names the upload.")
        .body(schemas.request::<NewUpload>())
        .reply(200, "How far it has come.", schemas.reply::<Upload>())
        .error(409, "idempotency_conflict")
        .error(409, "stale_checkpoint"),
    );
    paths.add(
        "PUT /_agent/{id}/uploads/{uploadId}/{part}",
        Who::Agent,
        about_an_upload("uploadPart", "Stores one part of an upload")
            .describe(
                "Repeatable. Every part but the last has exactly `partBytes`, and \
                 `Content-Length` is required.",
            )
            .path(
                "part",
                json!({"type": "integer", "minimum": 1}),
                "The part's number.",
            )
            .body_as(BYTES, bytes())
            .empty_reply(204, "The part is stored."),
    );
    paths.add(
        "POST /_agent/{id}/uploads/{uploadId}",
        Who::Agent,
        about_an_upload("finishUpload", "Makes a whole file of an upload's parts")
            .describe("Repeatable.")
            .body(schemas.request::<FinishUpload>())
            .reply(200, "The finished upload.", schemas.reply::<Upload>())
            .error(409, "idempotency_conflict")
            .error(409, "stale_checkpoint"),
    );
}

fn needs_bucket(id: &str, summary: &str) -> Operation {
    from_claimant(id, summary)
        .error(410, "closed")
        .error(503, "not_configured")
}

fn downloads(operation: Operation, media_type: &str) -> Operation {
    let mut operation = operation
        .header(
            "Range",
            json!({"type": "string", "examples": ["bytes=1-2", "bytes=1000000-"]}),
            "One range of bytes. With anything else, the whole file is sent.",
        )
        .header(
            "If-Range",
            text(),
            "An `ETag`. If the file now has another, the whole file is sent.",
        );
    for (status, meaning) in [(200, "The file."), (206, "The range of the file.")] {
        operation = operation
            .empty_reply(status, meaning)
            .reply_as(status, media_type, bytes())
            .reply_header(status, "ETag", text(), "The file's SHA-256, in quotes.")
            .reply_header(
                status,
                "Content-Disposition",
                json!({"type": "string", "pattern": "^attachment;"}),
                "The file is always an attachment.",
            );
    }
    operation
        .reply_header(206, "Content-Range", text(), "Which bytes these are.")
        .error(416, "range_not_satisfiable")
        .reply_header(416, "Content-Range", text(), "The file's size.")
}

fn text() -> Value {
    json!({"type": "string"})
}

fn bytes() -> Value {
    json!({"type": "string", "format": "binary"})
}
