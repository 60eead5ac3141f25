//! Bindings to the runtime where `worker` has none, or has one that copies more than it must or
//! lets an exception through. An exception that crosses wasm skips Rust's destructors, so whatever
//! can throw is `catch`.

use wasm_bindgen::prelude::*;
use worker::{
    js_sys::{Array, Function, JsString, Object, Promise, Reflect, Uint8Array},
    wasm_bindgen_futures::JsFuture,
};

use crate::{engine::fault::Fault, protocol::ErrorCode};

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type State;
    #[wasm_bindgen(method, getter)]
    pub fn storage(this: &State) -> Storage;
    #[wasm_bindgen(method, catch, js_name = acceptWebSocket)]
    pub fn accept(this: &State, socket: &Socket, tags: &Array) -> Result<(), JsValue>;
    #[wasm_bindgen(method, js_name = getWebSockets)]
    pub fn sockets(this: &State, tag: &str) -> Vec<Socket>;
    #[wasm_bindgen(method, catch, js_name = getWebSocketAutoResponseTimestamp)]
    pub fn last_ping(
        this: &State,
        socket: &Socket,
    ) -> Result<Option<worker::js_sys::Date>, JsValue>;
    #[wasm_bindgen(method, js_name = setWebSocketAutoResponse)]
    pub fn set_auto_response(this: &State, pair: &WebSocketRequestResponsePair);

    pub type WebSocketRequestResponsePair;
    #[wasm_bindgen(constructor)]
    pub fn new(request: &str, response: &str) -> WebSocketRequestResponsePair;

    #[derive(Clone)]
    pub type Storage;
    #[wasm_bindgen(method, getter)]
    pub fn sql(this: &Storage) -> Sql;
    #[wasm_bindgen(method, catch, js_name = transactionSync)]
    pub fn transaction(
        this: &Storage,
        body: &mut dyn FnMut() -> Result<(), JsValue>,
    ) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = getAlarm)]
    pub fn get_alarm(this: &Storage) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = setAlarm)]
    pub fn set_alarm(this: &Storage, epoch_millis: f64) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = deleteAlarm)]
    pub fn delete_alarm(this: &Storage) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = deleteAll)]
    pub fn delete_all(this: &Storage) -> Result<Promise, JsValue>;

    #[derive(Clone)]
    pub type Sql;
    #[wasm_bindgen(method, catch, variadic)]
    pub fn exec(this: &Sql, query: &str, bindings: &Array) -> Result<Cursor, JsValue>;
    #[wasm_bindgen(method, catch, getter, js_name = databaseSize)]
    pub fn size(this: &Sql) -> Result<f64, JsValue>;

    pub type Cursor;
    #[wasm_bindgen(method, catch)]
    pub fn raw(this: &Cursor) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(catch, js_namespace = Array, js_name = from)]
    pub fn collect(iterator: &JsValue) -> Result<Array, JsValue>;

    #[derive(Clone, PartialEq)]
    pub type Socket;
    #[wasm_bindgen(method, catch)]
    pub fn accept(this: &Socket) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn send(this: &Socket, text: &JsValue) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn close(this: &Socket, code: u16, reason: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, getter, js_name = readyState)]
    pub fn ready_state(this: &Socket) -> u16;
    #[wasm_bindgen(method, catch, js_name = serializeAttachment)]
    pub fn attach(this: &Socket, text: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = deserializeAttachment)]
    pub fn attachment(this: &Socket) -> Result<Option<String>, JsValue>;

    /// A request or a response.
    #[derive(Clone)]
    pub type Message;
    #[wasm_bindgen(method, getter)]
    pub fn method(this: &Message) -> String;
    #[wasm_bindgen(method, getter)]
    pub fn url(this: &Message) -> String;
    #[wasm_bindgen(method, getter)]
    pub fn status(this: &Message) -> u16;
    #[wasm_bindgen(method, getter)]
    pub fn headers(this: &Message) -> Headers;
    #[wasm_bindgen(method, getter)]
    pub fn signal(this: &Message) -> AbortSignal;
    #[wasm_bindgen(method, getter)]
    pub fn body(this: &Message) -> Option<Readable>;
    #[wasm_bindgen(method, getter, js_name = bodyUsed)]
    pub fn body_used(this: &Message) -> bool;
    #[wasm_bindgen(method, catch, js_name = arrayBuffer)]
    pub fn array_buffer(this: &Message) -> Result<Promise, JsValue>;

    #[wasm_bindgen(js_name = Response)]
    pub type ResponseCopy;
    #[wasm_bindgen(constructor, catch, js_class = Response)]
    pub fn new(body: Option<Readable>, original: &Message) -> Result<ResponseCopy, JsValue>;

    #[derive(Clone)]
    pub type Headers;
    #[wasm_bindgen(method, catch)]
    pub fn get(this: &Headers, name: &str) -> Result<Option<String>, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn append(this: &Headers, name: &str, value: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn delete(this: &Headers, name: &str) -> Result<(), JsValue>;

    pub type Readable;
    #[wasm_bindgen(method, catch, js_name = getReader)]
    pub fn reader(this: &Readable) -> Result<Reader, JsValue>;

    pub type Reader;
    #[wasm_bindgen(method, catch)]
    pub fn read(this: &Reader) -> Result<Promise, JsValue>;

    pub type Chunk;
    #[wasm_bindgen(method, getter)]
    pub fn value(this: &Chunk) -> Option<Uint8Array>;

    pub type IdentityTransformStream;
    #[wasm_bindgen(constructor)]
    pub fn new() -> IdentityTransformStream;
    #[wasm_bindgen(method, getter)]
    pub fn readable(this: &IdentityTransformStream) -> Readable;
    #[wasm_bindgen(method, getter)]
    pub fn writable(this: &IdentityTransformStream) -> Writable;

    pub type Writable;
    #[wasm_bindgen(method, js_name = getWriter)]
    pub fn writer(this: &Writable) -> Writer;

    pub type Writer;
    #[wasm_bindgen(method, catch)]
    pub fn write(this: &Writer, bytes: &Uint8Array) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn close(this: &Writer) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn abort(this: &Writer) -> Result<Promise, JsValue>;

    pub type AbortController;
    #[wasm_bindgen(constructor)]
    pub fn new() -> AbortController;
    #[wasm_bindgen(method, getter)]
    pub fn signal(this: &AbortController) -> AbortSignal;
    #[wasm_bindgen(method, catch)]
    pub fn abort(this: &AbortController) -> Result<(), JsValue>;

    pub type AbortSignal;
    #[wasm_bindgen(method, getter)]
    pub fn aborted(this: &AbortSignal) -> bool;

    type List;
    #[wasm_bindgen(method, catch, js_name = forEach)]
    fn for_each(this: &List, callback: &JsValue, receiver: &JsValue) -> Result<(), JsValue>;

    type EventTarget;
    #[wasm_bindgen(method, js_name = addEventListener)]
    fn listen(this: &EventTarget, event: &str, listener: &Function);

    pub type Namespace;
    #[wasm_bindgen(method, catch, js_name = getByName)]
    pub fn stub(this: &Namespace, name: &str) -> Result<Fetcher, JsValue>;

    /// A Durable Object's stub, a service binding, or the global scope.
    pub type Fetcher;
    #[wasm_bindgen(method, catch)]
    pub fn fetch(this: &Fetcher, input: &JsValue, init: &JsValue) -> Result<Promise, JsValue>;

    #[wasm_bindgen(catch, js_name = setTimeout)]
    pub fn set_timeout(callback: &Function, millis: u32) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(js_name = clearTimeout)]
    pub fn clear_timeout(timer: &JsValue);

    #[wasm_bindgen(js_name = String)]
    fn describe(value: &JsValue) -> String;
}

impl From<JsValue> for Fault {
    fn from(error: JsValue) -> Self {
        ErrorCode::Unavailable.because(describe(&error))
    }
}

impl Socket {
    const OPEN: u16 = 1;

    pub fn is_open(&self) -> bool {
        self.ready_state() == Self::OPEN
    }

    /// Sends each string as a frame, without coming back into wasm between them.
    pub fn send_each(&self, frames: &Array) -> Result<(), JsValue> {
        frames
            .unchecked_ref::<List>()
            .for_each(&property(self, "send"), self)
    }

    /// A socket that has closed tells the object by itself, so failure needs no handling.
    pub fn send_text(&self, text: &str) {
        let _ = self.send(&text.into());
    }
}

impl Headers {
    pub fn value(&self, name: &str) -> Option<String> {
        self.get(name).ok().flatten()
    }
}

/// Awaits the promise of a call that may also have thrown.
pub async fn settle(promise: Result<Promise, JsValue>) -> Result<JsValue, JsValue> {
    JsFuture::from(promise?).await
}

/// Waits until a callback is called, which may be never. It starts listening at once.
///
/// Dropping it calls the callback, since awaiting a promise that never settles leaks memory.
pub fn callback(listen: &mut dyn FnMut(&Function)) -> impl Future + use<> {
    struct CallOnDrop(Option<Function>);
    impl Drop for CallOnDrop {
        fn drop(&mut self) {
            let _ = self
                .0
                .as_ref()
                .map(|resolve| resolve.call0(&JsValue::UNDEFINED));
        }
    }

    let mut guard = CallOnDrop(None);
    let called = JsFuture::from(Promise::new(&mut |resolve, _| {
        listen(guard.0.insert(resolve))
    }));
    async move {
        let _guard = guard;
        called.await
    }
}

/// Resolves at the target's next event of that name.
pub fn event(target: &JsValue, name: &str) -> impl Future + use<> {
    let target: &EventTarget = target.unchecked_ref();
    callback(&mut |resolve| target.listen(name, resolve))
}

pub fn property(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or(JsValue::UNDEFINED)
}

pub fn object(properties: &[(&str, &JsValue)]) -> JsValue {
    let object = Object::new();
    for (name, value) in properties {
        // Setting a property of a plain object cannot fail.
        let _ = Reflect::set(&object, &(*name).into(), value);
    }
    object.into()
}

/// Each line of `text` as a JavaScript string. Converting the text once is much quicker than
/// converting each line.
pub fn lines(text: &str) -> Array {
    JsString::from(text).split("\n")
}

impl State {
    pub fn of(state: worker::State) -> Self {
        state._inner().unchecked_into()
    }
}
