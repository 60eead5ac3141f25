//! Sets the object's alarm when its [`AlarmPlan`] says so.

use std::{cell::RefCell, rc::Rc};

use wasm_bindgen::JsValue;
use worker::wasm_bindgen_futures::spawn_local;

use crate::{
    cloudflare::{
        js::{self, Storage},
        time::now,
    },
    engine::alarm::AlarmPlan,
    protocol::Timestamp,
};

pub struct Alarm {
    storage: Storage,
    plan: Rc<RefCell<AlarmPlan>>,
}

impl Alarm {
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,
            plan: Rc::default(),
        }
    }

    /// An object without tables has no alarm, and need not ask.
    pub async fn load(&self, has_tables: bool) -> Result<(), JsValue> {
        if !self.plan.borrow().is_known() {
            let at = if has_tables {
                js::settle(self.storage.get_alarm()).await?.as_f64()
            } else {
                None
            };
            self.plan
                .borrow_mut()
                .learn(at.map(|at| Timestamp(at as u64)));
        }
        Ok(())
    }

    /// Sets it in the same commit as the writes just made.
    pub fn ring_by(&self, deadline: Option<Timestamp>) {
        if let Some(at) = self.plan.borrow_mut().ring_by(deadline, now()) {
            let set = self.set(at);
            spawn_local(async {
                let _ = set.await;
            });
        }
    }

    pub fn start_ringing(&self) {
        self.plan.borrow_mut().start_ringing();
    }

    /// Ends the handler, which has either done its work or failed.
    pub async fn finish<E>(
        &self,
        next_deadline: Result<Option<Timestamp>, E>,
    ) -> Result<(), JsValue> {
        let at = match next_deadline {
            Ok(deadline) => self.plan.borrow_mut().finish(deadline, now()),
            Err(_) => self.plan.borrow_mut().fail(now()),
        };
        match at {
            Some(at) => self.set(at).await,
            None => Ok(()),
        }
    }

    pub fn unset(&self) -> impl Future<Output = Result<JsValue, JsValue>> + use<> {
        self.plan.borrow_mut().learn(None);
        js::settle(self.storage.delete_alarm())
    }

    /// If this fails, the next input tries again.
    fn set(&self, at: Timestamp) -> impl Future<Output = Result<(), JsValue>> + use<> {
        let plan = Rc::clone(&self.plan);
        let promise = self.storage.set_alarm(at.0 as f64);
        async move {
            js::settle(promise)
                .await
                .map(drop)
                .inspect_err(|_| plan.borrow_mut().learn(None))
        }
    }
}
