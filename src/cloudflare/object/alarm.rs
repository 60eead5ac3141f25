//! The object's one alarm. Setting it costs a row, so it is moved only to an earlier time; one
//! that then rings early does nothing and is set again.

use std::{cell::Cell, rc::Rc, time::Duration};

use wasm_bindgen::JsValue;
use worker::wasm_bindgen_futures::spawn_local;

use crate::{
    cloudflare::{
        js::{self, Storage},
        time::now,
    },
    protocol::Timestamp,
};

/// An alarm this overdue has been dropped by the runtime, and is set again.
const OVERDUE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Unknown,
    Unset,
    At(Timestamp),
    /// The handler is running, and sets the next alarm when it finishes.
    Ringing,
}

pub struct Alarm {
    storage: Storage,
    setting: Rc<Cell<Setting>>,
}

impl Alarm {
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,
            setting: Rc::new(Cell::new(Setting::Unknown)),
        }
    }

    /// An object without tables has no alarm, and need not ask.
    pub async fn load(&self, has_tables: bool) -> Result<(), JsValue> {
        if self.setting.get() == Setting::Unknown {
            let at = if has_tables {
                js::settle(self.storage.get_alarm()).await?.as_f64()
            } else {
                None
            };
            self.setting
                .set(at.map_or(Setting::Unset, |at| Setting::At(Timestamp(at as u64))));
        }
        Ok(())
    }

    /// Sets it in the same commit as the writes just made.
    pub fn ring_by(&self, deadline: Option<Timestamp>) {
        let Some(deadline) = deadline else { return };
        match self.setting.get() {
            Setting::Ringing => {}
            Setting::At(at) if at <= deadline.max(now()) && now().since(at) < OVERDUE => {}
            _ => {
                let set = self.set(deadline);
                spawn_local(async {
                    let _ = set.await;
                });
            }
        }
    }

    pub fn fired(&self) {
        self.setting.set(Setting::Ringing);
    }

    pub async fn finish(&self, next: Option<Timestamp>) -> Result<(), JsValue> {
        self.setting.set(Setting::Unset);
        match next {
            Some(deadline) => self.set(deadline).await,
            None => Ok(()),
        }
    }

    pub fn unset(&self) -> impl Future<Output = Result<JsValue, JsValue>> + use<> {
        self.setting.set(Setting::Unset);
        js::settle(self.storage.delete_alarm())
    }

    /// If it fails, the next input tries again.
    fn set(&self, deadline: Timestamp) -> impl Future<Output = Result<(), JsValue>> + use<> {
        // Never the time of the alarm that is ringing, which would count as that same alarm.
        let at = deadline.max(now() + Duration::from_millis(1));
        let (setting, promise) = (
            Rc::clone(&self.setting),
            self.storage.set_alarm(at.0 as f64),
        );
        setting.set(Setting::At(at));
        async move {
            js::settle(promise)
                .await
                .map(drop)
                .inspect_err(|_| setting.set(Setting::Unset))
        }
    }
}
