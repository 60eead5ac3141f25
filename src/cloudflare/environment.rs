//! The Worker's variables and bindings.

use wasm_bindgen::{JsCast, JsValue};
use worker::js_sys::JSON;

use super::{
    bucket::Bucket,
    js::{self, Fetcher, Namespace},
};
use crate::{
    engine::{config::Environment, fault::Result},
    protocol::ErrorCode,
};

const THREADS: &str = "RUN_COORDINATOR";
const INDEX: &str = "RUN_INDEX";
const FILES: &str = "FILES";

#[derive(Clone)]
pub struct Env(JsValue);

impl Env {
    pub fn new(env: worker::Env) -> Self {
        Self(env.into())
    }

    pub fn thread(&self, object_name: &str) -> Result<Fetcher> {
        self.stub(THREADS, object_name)
    }

    pub fn index(&self) -> Result<Fetcher> {
        self.stub(INDEX, "runs")
    }

    pub fn files(&self) -> Result<Bucket> {
        if !self.has_bucket(FILES) {
            return Err(ErrorCode::NotConfigured.because(format!(
                "artifacts and checkpoints need an R2 bucket, bound as {FILES} in wrangler.toml"
            )));
        }
        Ok(js::property(&self.0, FILES).unchecked_into())
    }

    pub fn service(&self, name: &str) -> Fetcher {
        js::property(&self.0, name).unchecked_into()
    }

    fn stub(&self, binding: &str, name: &str) -> Result<Fetcher> {
        let namespace = js::property(&self.0, binding);
        if !namespace.is_object() {
            return Err(ErrorCode::NotConfigured.because(format!(
                "the Durable Object binding {binding} is missing from wrangler.toml"
            )));
        }
        Ok(namespace.unchecked_into::<Namespace>().stub(name)?)
    }
}

impl Environment for Env {
    fn variable(&self, name: &str) -> Option<String> {
        let value = js::property(&self.0, name);
        if value.is_undefined() || value.is_null() {
            return None;
        }
        value
            .as_string()
            .or_else(|| JSON::stringify(&value).ok()?.as_string())
    }

    fn has_service(&self, name: &str) -> bool {
        let binding = js::property(&self.0, name);
        (binding.is_object() || binding.is_function())
            && js::property(&binding, "fetch").is_function()
    }

    fn has_bucket(&self, name: &str) -> bool {
        let binding = js::property(&self.0, name);
        binding.is_object() && js::property(&binding, "createMultipartUpload").is_function()
    }
}
