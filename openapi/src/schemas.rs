//! The document's named schemas, gathered from the wire types that its routes mention.

use std::cell::RefCell;

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde_json::{Map, Value};

const PREFIX: &str = "#/components/schemas/";

/// A type can be laxer in a request than in a reply, so each direction has its own generator.
pub struct Schemas {
    requests: RefCell<SchemaGenerator>,
    replies: RefCell<SchemaGenerator>,
}

impl Schemas {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into())
            .with_transform(RecursiveTransform(plain_integer))
            .with_transform(RecursiveTransform(plain_enum));
        let replies = settings
            .clone()
            .for_serialize()
            .with_transform(RecursiveTransform(absent_is_not_null));
        Self {
            requests: settings.for_deserialize().into_generator().into(),
            replies: replies.into_generator().into(),
        }
    }

    /// `T` as the coordinator reads it.
    pub fn request<T: JsonSchema>(&self) -> Value {
        self.requests.borrow_mut().subschema_for::<T>().into()
    }

    /// `T` as the coordinator writes it.
    pub fn reply<T: JsonSchema>(&self) -> Value {
        self.replies.borrow_mut().subschema_for::<T>().into()
    }

    /// Where the two forms of a type differ, the request's is named `…Input`.
    pub fn finish(self) -> Map<String, Value> {
        let mut all = self.replies.into_inner().take_definitions(true);
        let requests = self.requests.into_inner().take_definitions(true);
        let differing: Vec<String> = requests
            .iter()
            .filter(|(name, schema)| all.get(*name).is_some_and(|reply| reply != *schema))
            .map(|(name, _)| name.clone())
            .collect();
        for (mut name, mut schema) in requests {
            point_at_inputs(&mut schema, &differing);
            if differing.contains(&name) {
                name.push_str("Input");
            }
            all.insert(name, schema);
        }
        all
    }
}

fn point_at_inputs(value: &mut Value, names: &[String]) {
    match value {
        Value::String(text) => {
            let target = text.strip_prefix(PREFIX);
            if names.iter().any(|name| Some(name.as_str()) == target) {
                text.push_str("Input");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|v| point_at_inputs(v, names)),
        Value::Object(map) => map.values_mut().for_each(|v| point_at_inputs(v, names)),
        _ => {}
    }
}

/// OpenAPI has no `uint` formats, and generators of clients refuse them.
fn plain_integer(schema: &mut Schema) {
    let format = schema.get("format").and_then(Value::as_str);
    if format.is_some_and(|format| format.starts_with("uint")) {
        schema.insert("format".into(), "int64".into());
    }
}

/// Turns a `oneOf` of documented constants into the `enum` that generators of clients expect.
fn plain_enum(schema: &mut Schema) {
    let text = |schema: &Value, key| Some(schema.get(key)?.as_str()?.to_owned());
    let variants: Option<Vec<_>> = schema
        .get("oneOf")
        .and_then(Value::as_array)
        .and_then(|all| {
            all.iter()
                .map(|one| text(one, "const").zip(text(one, "description")))
                .collect()
        });
    let Some(variants) = variants else { return };
    let mut description = text(schema.as_value(), "description").unwrap_or_default() + "\n";
    for (name, meaning) in &variants {
        description += &format!("\n- `{name}`: {meaning}");
    }
    let names = variants.into_iter().map(|(name, _)| name);
    schema.remove("oneOf");
    schema.insert("type".into(), "string".into());
    schema.insert("enum".into(), names.collect());
    schema.insert("description".into(), description.into());
}

/// A reply leaves an optional key out, and never sets it to `null`.
fn absent_is_not_null(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned();
    let required = required.unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    for (name, property) in properties {
        let Value::Object(property) = property else {
            continue;
        };
        if required.iter().any(|key| key == name) {
            continue;
        }
        if let Some(Value::Array(types)) = property.get("type")
            && let [only, null] = types.as_slice()
            && null == "null"
        {
            property.insert("type".into(), only.clone());
        }
        if let Some(Value::Array(forms)) = property.get("anyOf")
            && let [Value::Object(only), null] = forms.as_slice()
            && null["type"] == "null"
        {
            property.extend(only.clone());
            property.remove("anyOf");
        }
    }
}
