//! The work that Claude Code does beside its conversation: tasks, subagents and hooks.
//!
//! Each is open work from its start to its end. A task's end is announced in any of three ways, and
//! not always in all: a `task_notification`, a `task_updated`, or a list of tasks that lacks it.

use std::collections::{BTreeMap, VecDeque};

use runwarden::protocol::scan::Node;

use super::{REMEMBERED, name};
use crate::events::{Events, clip};

#[derive(Default)]
pub struct SideWork {
    /// By task id.
    tasks: BTreeMap<String, Task>,
    /// The id of each running subagent, by the tool call that started it.
    subagents: BTreeMap<String, String>,
    /// The step of each running hook, by hook id.
    hooks: BTreeMap<String, String>,
    /// The latest `Bash` calls that were meant to run in the foreground, newest first.
    commands: VecDeque<String>,
}

struct Task {
    step: String,
    /// The tool call that started it.
    call: Option<String>,
    /// A task in the foreground is in no list, so a list says nothing about its end.
    is_foreground: bool,
    /// Whether it is a command that was meant to run in the foreground.
    was_awaited: bool,
}

impl SideWork {
    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    pub fn task_ids(&self) -> Vec<String> {
        self.tasks.keys().cloned().collect()
    }

    /// The commands that Claude has moved to the background because they took too long. A server
    /// that it started there on purpose is not among them.
    pub fn overdue_commands(&self) -> Vec<String> {
        let tasks = self.tasks.iter();
        let overdue = tasks.filter(|(_, task)| task.was_awaited && !task.is_foreground);
        overdue.map(|(id, _)| id.clone()).collect()
    }

    /// Takes the message of an `assistant` line.
    pub fn note_calls(&mut self, message: Node<'_>) {
        for block in message.get("content").items() {
            let [id, tool, input] = block.pick(["id", "name", "input"]);
            if tool.text() == "Bash" && input.get("run_in_background").raw() != "true" {
                self.commands.truncate(REMEMBERED);
                self.commands.push_front(name(id));
            }
        }
    }

    pub fn task_started(&mut self, line: Node<'_>, events: &mut Events) {
        let [call, is_backgrounded, subagent] =
            line.pick(["tool_use_id", "is_backgrounded", "subagent_type"]);
        let was_awaited = self.commands.contains(&name(call));
        let Some(task) = self.open_task(line, is_backgrounded.raw() == "false", events) else {
            return;
        };
        task.was_awaited = was_awaited;
        task.call = call.is_string().then(|| name(call));
        if subagent.is_string() {
            self.speaker(&name(call), line, events);
        }
    }

    pub fn task_updated(&mut self, line: Node<'_>, events: &mut Events) {
        let [id, patch] = line.pick(["task_id", "patch"]);
        let [status, is_backgrounded] = patch.pick(["status", "is_backgrounded"]);
        if let Some(task) = self.tasks.get_mut(&name(id)) {
            task.is_foreground &= is_backgrounded.raw() != "true";
        }
        let status = status.text();
        if matches!(&*status, "completed" | "failed" | "killed" | "stopped") {
            self.end_task(&name(id), &status, events);
        }
    }

    pub fn task_reported(&mut self, line: Node<'_>, events: &mut Events) {
        let [id, status, summary] = line.pick(["task_id", "status", "summary"]);
        if let Some(summary) = summary.string().filter(|_| !is_ambient(line)) {
            events.output("stdout", &summary, false);
        }
        self.end_task(&name(id), &status.text(), events);
    }

    /// `list` has every task that is now running in the background.
    pub fn tasks_listed(&mut self, list: Node<'_>, events: &mut Events) {
        if !list.is_array() {
            return;
        }
        let mut listed = Vec::new();
        for entry in list.items() {
            if let Some(task) = self.open_task(entry, false, events) {
                task.is_foreground = false;
                listed.push(name(entry.get("task_id")));
            }
        }
        let tasks = self.tasks.iter();
        let gone: Vec<_> = tasks
            .filter(|(id, task)| !task.is_foreground && !listed.contains(id))
            .map(|(id, _)| id.clone())
            .collect();
        for id in gone {
            self.end_task(&id, "completed", events);
        }
    }

    /// Finds or opens the task that a line or a list's entry describes, unless it is ambient.
    fn open_task(
        &mut self,
        task: Node<'_>,
        is_foreground: bool,
        events: &mut Events,
    ) -> Option<&mut Task> {
        let [id, description] = task.pick(["task_id", "description"]);
        let id = name(id);
        if is_ambient(task) {
            self.end_task(&id, "completed", events);
            return None;
        }
        if self.tasks.len() >= REMEMBERED {
            return self.tasks.get_mut(&id);
        }
        Some(self.tasks.entry(id).or_insert_with_key(|id| {
            let step = format!("task {id}: {}", clip(&description.text(), 200));
            events.start_step(&step);
            Task {
                step,
                call: None,
                is_foreground,
                was_awaited: false,
            }
        }))
    }

    fn end_task(&mut self, id: &str, status: &str, events: &mut Events) {
        let Some(task) = self.tasks.remove(id) else {
            return;
        };
        if let Some(subagent) = task.call.and_then(|call| self.subagents.remove(&call)) {
            let failure = format!("its task ended as {}", clip(status, 100));
            let has_failed = !matches!(status, "completed" | "");
            events.end_subagent(&subagent, has_failed.then_some(&failure));
        }
        events.end_step(&task.step);
    }

    fn has_task(&self, call: &str) -> bool {
        let mut tasks = self.tasks.values();
        tasks.any(|task| task.call.as_deref() == Some(call))
    }

    /// The subagent that the tool call `parent` has started, which is opened at its first line.
    pub fn speaker(&mut self, parent: &str, line: Node<'_>, events: &mut Events) -> Option<String> {
        if parent.is_empty() {
            return None;
        }
        if let Some(id) = self.subagents.get(parent) {
            return Some(id.clone());
        }
        let call = events.latest_call(parent);
        let call = call.or(self.has_task(parent).then_some(parent));
        // Nothing would ever end a subagent whose call and task are over, so it only gets a name.
        let Some(call) = call.filter(|_| self.subagents.len() < REMEMBERED) else {
            return Some(events.scoped_id(parent));
        };
        let call = call.to_owned();
        let kind = line.get("subagent_type").string();
        let id = events.start_subagent(kind.as_deref().unwrap_or("subagent"), &call);
        self.subagents.insert(parent.to_owned(), id.clone());
        Some(id)
    }

    /// A subagent ends with the call that started it, unless it goes on as a task.
    pub fn call_ended(&mut self, call: &str, has_failed: bool, events: &mut Events) {
        if !self.has_task(call)
            && let Some(subagent) = self.subagents.remove(call)
        {
            events.end_subagent(&subagent, has_failed.then_some("its tool call failed"));
        }
    }

    pub fn hook_started(&mut self, line: Node<'_>, events: &mut Events) {
        let [id, hook] = line.pick(["hook_id", "hook_name"]);
        if self.hooks.len() < REMEMBERED {
            let step = format!("hook {}", name(hook));
            events.start_step(self.hooks.entry(name(id)).or_insert(step));
        }
    }

    pub fn hook_ended(&mut self, line: Node<'_>, events: &mut Events) {
        let [id, output] = line.pick(["hook_id", "output"]);
        let output = output.text();
        if !output.trim().is_empty() {
            events.output("stdout", output.trim_end(), false);
        }
        // Hooks of the same name run side by side, and share one step.
        if let Some(step) = self.hooks.remove(&name(id))
            && !self.hooks.values().any(|other| *other == step)
        {
            events.end_step(&step);
        }
    }

    /// Ends all that cannot outlast a turn. A hook that is still running is not being waited for.
    pub fn turn_ended(&mut self, events: &mut Events) {
        for step in std::mem::take(&mut self.hooks).into_values() {
            events.end_step(&step);
        }
        let foreground = self.tasks.iter().filter(|(_, task)| task.is_foreground);
        for id in Vec::from_iter(foreground.map(|(id, _)| id.clone())) {
            self.end_task(&id, "completed", events);
        }
        for call in Vec::from_iter(self.subagents.keys().cloned()) {
            self.call_ended(&call, false, events);
        }
        events.abandon_calls(|owner| !self.subagents.values().any(|id| Some(&**id) == owner));
    }
}

/// Ambient tasks are Claude's own housekeeping, such as watchers. They may never end.
fn is_ambient(task: Node<'_>) -> bool {
    let flags = task.pick(["ambient", "skip_transcript"]);
    flags.iter().any(|flag| flag.raw() == "true")
}
