//! A builder for operations. It adds the parameters and errors that whole groups of them share.

use std::collections::BTreeMap;

use runwarden::protocol::{ErrorReply, RunId, limits};
use serde_json::{Value, json};

use crate::schemas::Schemas;

pub const JSON: &str = "application/json";
pub const SSE: &str = "text/event-stream";

/// Who may call an operation.
#[derive(Clone, Copy, PartialEq)]
pub enum Who {
    Anyone,
    App,
    Viewer,
    Agent,
    Bridge,
}

pub struct Operation {
    fields: Value,
    parameters: Vec<Value>,
    errors: BTreeMap<u16, Vec<&'static str>>,
}

impl Operation {
    pub fn new(id: &str, summary: &str) -> Self {
        Self {
            fields: json!({"operationId": id, "summary": summary}),
            parameters: Vec::new(),
            errors: BTreeMap::new(),
        }
    }

    pub fn describe(mut self, text: &str) -> Self {
        self.fields["description"] = text.into();
        self
    }

    pub fn path(self, name: &str, schema: Value, text: &str) -> Self {
        self.parameter("path", name, schema, text)
    }

    pub fn query(self, name: &str, schema: Value, text: &str) -> Self {
        self.parameter("query", name, schema, text)
    }

    pub fn header(self, name: &str, schema: Value, text: &str) -> Self {
        self.parameter("header", name, schema, text)
    }

    pub fn required_header(mut self, name: &str, schema: Value, text: &str) -> Self {
        self = self.header(name, schema, text);
        if let Some(header) = self.parameters.last_mut() {
            header["required"] = true.into();
        }
        self
    }

    fn parameter(mut self, place: &str, name: &str, schema: Value, text: &str) -> Self {
        self.parameters.push(json!({
            "in": place, "name": name, "required": place == "path",
            "schema": schema, "description": text,
        }));
        self
    }

    pub fn body(mut self, schema: Value) -> Self {
        self = self.optional_body(schema);
        self.fields["requestBody"]["required"] = true.into();
        self
    }

    pub fn optional_body(self, schema: Value) -> Self {
        self.body_as(JSON, schema)
            .error(408, "request_timeout")
            .error(413, "too_large")
    }

    pub fn body_as(mut self, media_type: &str, schema: Value) -> Self {
        self.fields["requestBody"]["content"][media_type]["schema"] = schema;
        self
    }

    pub fn empty_reply(mut self, status: u16, text: &str) -> Self {
        self.response(status)["description"] = text.into();
        self
    }

    pub fn reply(self, status: u16, text: &str, schema: Value) -> Self {
        self.empty_reply(status, text)
            .reply_as(status, JSON, schema)
    }

    pub fn reply_as(mut self, status: u16, media_type: &str, schema: Value) -> Self {
        self.response(status)["content"][media_type]["schema"] = schema;
        self
    }

    pub fn reply_header(mut self, status: u16, name: &str, schema: Value, text: &str) -> Self {
        self.response(status)["headers"][name] = json!({"schema": schema, "description": text});
        self
    }

    pub fn error(mut self, status: u16, code: &'static str) -> Self {
        self.errors.entry(status).or_default().push(code);
        self
    }

    fn response(&mut self, status: u16) -> &mut Value {
        &mut self.fields["responses"][status.to_string()]
    }
}

/// A `threadId`, an `Idempotency-Key` or a `Runwarden-Instance`.
pub fn name_schema() -> Value {
    json!({"type": "string", "minLength": 1, "maxLength": limits::NAME_BYTES})
}

pub struct Paths<'a> {
    schemas: &'a Schemas,
    paths: Value,
}

impl<'a> Paths<'a> {
    pub fn new(schemas: &'a Schemas) -> Self {
        let paths = json!({});
        Self { schemas, paths }
    }

    /// `route` is a method and a path, such as `GET /runs/{id}`.
    pub fn add(&mut self, route: &str, who: Who, operation: Operation) {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let mut operation = self.with_shared(operation, path, who);
        for (status, codes) in std::mem::take(&mut operation.errors) {
            let text = format!("`{}`", codes.join("`, `"));
            let mut schema = self.schemas.reply::<ErrorReply>();
            if let Some(other) = operation.response(status).pointer(BODY_SCHEMA) {
                schema = json!({"anyOf": [schema, other]});
            }
            operation = operation.reply(status, &text, schema);
        }
        let (tag, schemes): (_, &[_]) = match who {
            Who::Anyone => ("public", &[]),
            Who::App => ("app", &["apiKey"]),
            Who::Viewer => ("viewer", &["apiKey", "viewerToken", "viewerTokenInUrl"]),
            Who::Agent => ("agent", &["agentToken"]),
            Who::Bridge => ("bridge", &["bridgeToken"]),
        };
        let mut fields = operation.fields;
        fields["tags"] = json!([tag]);
        fields["security"] = schemes.iter().map(|name| json!({*name: []})).collect();
        if !operation.parameters.is_empty() {
            fields["parameters"] = operation.parameters.into();
        }
        self.paths[path][method.to_lowercase()] = fields;
    }

    fn with_shared(&self, mut operation: Operation, path: &str, who: Who) -> Operation {
        if who == Who::Anyone {
            return operation;
        }
        let is_apps = matches!(who, Who::App | Who::Viewer);
        if is_apps {
            operation = operation.error(503, "not_configured");
        }
        if path.contains("{id}") {
            let own = std::mem::take(&mut operation.parameters);
            operation = operation.path("id", self.schemas.request::<RunId>(), "The run.");
            operation.parameters.extend(own);
            operation = operation.query("threadId", json!({"type": "string"}), "Ignored.");
            if is_apps {
                operation = operation.error(404, "not_found");
            }
        }
        let seconds = json!({"type": "integer", "minimum": 0});
        operation
            .error(400, "invalid_request")
            .error(401, "unauthorized")
            .error(503, "unavailable")
            .error(503, "schema_too_new")
            .reply_header(503, "Retry-After", seconds, "Seconds to wait.")
    }

    pub fn finish(self) -> Value {
        self.paths
    }
}

const BODY_SCHEMA: &str = "/content/application~1json/schema";
