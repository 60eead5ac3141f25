//! Writes `docs/openapi.json`. Run `cargo run -p runwarden-openapi` after changing a wire type
//! or a route.

mod agent;
mod app;
mod files;
mod operation;
mod schemas;

use serde_json::{Value, json};

use operation::Paths;
use schemas::Schemas;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json");

fn main() -> std::io::Result<()> {
    std::fs::write(FILE, format!("{:#}\n", document()))
}

fn document() -> Value {
    let schemas = Schemas::new();
    let mut paths = Paths::new(&schemas);
    app::runs(&mut paths, &schemas);
    app::log(&mut paths, &schemas);
    app::calls(&mut paths, &schemas);
    app::messages(&mut paths, &schemas);
    files::artifacts(&mut paths, &schemas);
    app::deployment(&mut paths, &schemas);
    agent::agent(&mut paths, &schemas);
    files::uploads(&mut paths, &schemas);
    files::checkpoints(&mut paths, &schemas);
    agent::bridge(&mut paths, &schemas);
    let paths = paths.finish();

    let bearer = |text: &str| json!({"type": "http", "scheme": "bearer", "description": text});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Runwarden",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Looks after long-running AI agent runs. Times are epoch milliseconds. \
                An unknown key in a request of the app's is a 400; ignore unknown keys in replies.",
            "license": {"name": "MIT OR Apache-2.0", "identifier": env!("CARGO_PKG_LICENSE")},
        },
        "servers": [{"url": "/"}],
        "paths": paths,
        "components": {
            "schemas": schemas.finish(),
            "securitySchemes": {
                "apiKey": bearer("The secret `API_KEY`. Not needed with `AUTH = \"none\"`."),
                "viewerToken": bearer("Reads one run."),
                "viewerTokenInUrl": {
                    "type": "apiKey",
                    "in": "query",
                    "name": "token",
                    "description": "The viewer token, for clients that cannot set a header.",
                },
                "agentToken": bearer("Reports for one run."),
                "bridgeToken": bearer("Calls one run's host tools."),
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_document_is_current() {
        let stored: Value = serde_json::from_slice(&std::fs::read(FILE).unwrap()).unwrap();
        assert!(
            stored == document(),
            "docs/openapi.json is stale: run `cargo run -p runwarden-openapi`"
        );
    }

    #[test]
    fn every_reference_resolves() {
        let document = document();
        let text = document.to_string();
        let references: Vec<_> = text.split(r##""$ref":"#"##).skip(1).collect();
        assert!(!references.is_empty());
        for rest in references {
            let (pointer, _) = rest.split_once('"').unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
