//! The tools that one run's bridge offers.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        config::Config,
        fault::{Fault, Result},
        json,
        text::quote,
    },
    protocol::{AgUiTool, CallOrigin, CallState, ErrorCode, Json, McpTool, Tool, Via, limits},
};

const LONGEST_NAME: usize = 128;

/// What answers a call. Stored with the run, so these names are a released format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Executor {
    Rust,
    Http,
    App,
    /// The call is the agent's own prompt, and the agent acts on the answer.
    Agent,
}

impl Executor {
    /// The state of a call that needs no approval, or has it.
    pub fn first_state(self) -> CallState {
        if matches!(self, Self::App | Self::Agent) {
            CallState::Pending
        } else {
            CallState::Running
        }
    }

    pub fn origin(self) -> Option<CallOrigin> {
        (self == Self::Agent).then_some(CallOrigin::Agent)
    }
}

pub(crate) struct Catalog(Vec<(Tool, Executor)>);

impl Catalog {
    /// A run's own tool wins over a Rust tool of the same name that a later deploy added.
    pub fn new(rust: &[Tool], own: Vec<Tool>) -> Self {
        let rust = rust
            .iter()
            .filter(|tool| own.iter().all(|other| other.name != tool.name));
        let mut tools: Vec<_> = rust.map(|tool| (tool.clone(), Executor::Rust)).collect();
        tools.extend(own.into_iter().map(|tool| {
            let executor = if tool.via == Some(Via::Http) {
                Executor::Http
            } else {
                Executor::App
            };
            (tool, executor)
        }));
        Self(tools)
    }

    pub fn find(&self, name: &str) -> Result<(&Tool, Executor)> {
        let found = self.0.iter().find(|(tool, _)| tool.name == name);
        found
            .map(|(tool, executor)| (tool, *executor))
            .ok_or_else(|| {
                ErrorCode::UnknownTool
                    .because(format!("this run has no tool named {}", quote(name)))
            })
    }

    /// The tools in the form of MCP's `tools/list`.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|(tool, _)| tool.name.clone()).collect()
    }

    pub fn for_mcp(&self) -> Vec<McpTool<'_>> {
        let tools = self.0.iter().map(|(tool, _)| McpTool {
            name: &tool.name,
            description: tool.description.as_deref().unwrap_or_default(),
            input_schema: input_schema(tool),
            title: tool.title.as_deref(),
            output_schema: tool.output_schema.as_ref(),
            annotations: tool.annotations.as_ref(),
            icons: tool.icons.as_ref(),
            meta: tool.meta.as_ref(),
        });
        tools.collect()
    }

    /// The tools in the form of AG-UI's `RunAgentInput`.
    pub fn for_ag_ui(&self) -> Vec<AgUiTool<'_>> {
        let tools = self.for_mcp().into_iter().map(|tool| AgUiTool {
            name: tool.name,
            description: tool.description,
            parameters: tool.input_schema,
        });
        tools.collect()
    }
}

/// MCP clients refuse a whole list if one schema in it lacks `"type": "object"`.
fn input_schema(tool: &Tool) -> Json {
    let schema = tool.input_schema.as_ref().map_or("{}", Json::as_str);
    match json::members(schema, ["type"]) {
        [None] => json::given(Some(&json::with_member(schema, "type", r#""object""#))),
        [Some(_)] => tool.input_schema.clone(),
    }
    .unwrap_or_default()
}

/// Checks a new run's tools, and fixes each one's `via` for the run's whole life.
pub(crate) fn check_tools(tools: &mut [Tool], rust: &[Tool], config: &Config) -> Result<()> {
    if tools.len() > limits::TOOLS {
        return Err(Fault::invalid(format!(
            "tools: over the limit of {} tools per run",
            limits::TOOLS
        )));
    }
    let mut names: Vec<&str> = rust.iter().map(|tool| tool.name.as_str()).collect();
    for (index, tool) in tools.iter_mut().enumerate() {
        let invalid =
            |field: &str, why: &str| Err(Fault::invalid(format!("tools[{index}].{field}: {why}")));
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&tool.name.len()) || !tool.name.bytes().all(is_allowed) {
            return invalid("name", "must be 1 to 128 letters, digits, `_`, `-` or `.`");
        }
        if names.contains(&tool.name.as_str()) {
            return invalid(
                "name",
                &format!("there is already a tool named {}", quote(&tool.name)),
            );
        }
        if let Some(schema) = tool.input_schema.as_ref().map(Json::as_str) {
            let [kind] = json::members(schema, ["type"]);
            if !schema.starts_with('{') || kind.is_some_and(|kind| json::plain(kind) != "object") {
                return invalid("inputSchema", r#"must be a JSON Schema of type "object""#);
            }
        }
        // One field of the wrong type would make MCP clients refuse the whole list.
        for (field, value, start, shape) in [
            ("outputSchema", &tool.output_schema, '{', "an object"),
            ("annotations", &tool.annotations, '{', "an object"),
            ("_meta", &tool.meta, '{', "an object"),
            ("execution", &tool.execution, '{', "an object"),
            ("icons", &tool.icons, '[', "an array"),
        ] {
            if value
                .as_ref()
                .is_some_and(|value| !value.as_str().starts_with(start))
            {
                return invalid(field, &format!("must be {shape}"));
            }
        }
        let default = if config.tools.is_some() {
            Via::Http
        } else {
            Via::App
        };
        if *tool.via.get_or_insert(default) == Via::Http && config.tools.is_none() {
            return invalid(
                "via",
                r#""http" needs TOOLS_URL or a TOOLS service binding"#,
            );
        }
        names.push(&tool.name);
    }
    Ok(())
}

/// A call's arguments, given as JSON text or left out.
pub(crate) fn check_args(args: Option<&str>) -> Result<Json> {
    let args = args.filter(|args| *args != "null").unwrap_or("{}");
    if args.len() > limits::EVENT_BYTES {
        return Err(Fault::too_large(
            "the size of the tool's arguments",
            limits::EVENT_BYTES,
        ));
    }
    let object = serde_json::from_str(args)
        .ok()
        .filter(|_| args.starts_with('{'));
    object.ok_or_else(|| Fault::invalid("the tool's arguments (`args`) must be a JSON object"))
}
