//! The agent's own permission prompts and questions. They are calls that no tool executes.

use super::{Thread, calls::check_same_call, check_name};
use crate::{
    engine::{
        bridge::{Executor, check_args},
        fault::{Fault, Result},
        run::{Introduction, NewCall, RunInput},
        store::Store,
    },
    protocol::{AgentCall, AgentCallKind, AgentCallReply, Call, ErrorCode, RunId, Tool},
};

impl<S: Store> Thread<S> {
    pub(super) fn prompt(
        &mut self,
        id: &RunId,
        agent: Introduction<'_>,
        prompt: &AgentCall,
        key: Option<&str>,
    ) -> Result<AgentCallReply> {
        let key = key.ok_or_else(|| {
            Fault::invalid("Idempotency-Key: this header is required, to ask for the answer by")
        })?;
        // No header can hold a line feed, so a caller of the bridge can never name this call.
        let key = format!("\n{key}");
        let tool = as_tool(prompt)?;
        let args = check_args(Some(prompt.args.as_str()))?;
        let earlier = self.call_with_key(id, &key)?;
        if let Some(earlier) = &earlier {
            check_same_call(earlier, &tool.name, &args)?;
        }
        let new = NewCall {
            tool: &tool,
            executor: Executor::Agent,
            args,
            key: Some(&key),
        };
        let earlier = earlier.map(|call| call.number);
        let number = self.apply(id, |run, step| run.handle_prompt(agent, new, earlier, step))?;
        Ok(AgentCallReply {
            call: self.current_call(id, number)?,
            wakeups: self.run(id)?.calls().wakeups(),
        })
    }

    pub(super) fn withdraw(
        &mut self,
        id: &RunId,
        instance: Option<&str>,
        call_id: &str,
    ) -> Result<Call> {
        let run = self.run(id)?;
        run.presence().check_claim(instance)?;
        let call = run.calls().parse_id(call_id);
        let call = call
            .map(|number| self.stored_call(&run, number))
            .transpose()?;
        let number = (call.filter(|call| call.origin.is_some()))
            .ok_or_else(|| ErrorCode::NotFound.because("the agent has made no such call"))?
            .number;
        self.apply(id, |run, step| {
            run.handle(RunInput::CallCancelled(number), step)
        })?;
        self.current_call(id, number)
    }
}

fn as_tool(prompt: &AgentCall) -> Result<Tool> {
    match (prompt.kind, &prompt.name) {
        (AgentCallKind::Permission, Some(name)) => {
            check_name("name", name).map(|()| Tool::new(name, "").with_approval())
        }
        (AgentCallKind::Permission, None) => {
            Err(Fault::invalid("name: a permission must name its tool"))
        }
        (AgentCallKind::Question, None) => Ok(Tool::new("question", "")),
        (AgentCallKind::Question, Some(_)) => Err(Fault::invalid("name: a question has none")),
    }
}
