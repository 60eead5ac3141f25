//! The Worker's `fetch` handler: it finds the object that a request is for.
//!
//! A request about a run is passed on untouched, since only the run's object knows its tokens.
//! The bytes of files are the exception: they go between the client and the bucket from here.

use std::time::Duration;

use wasm_bindgen::{JsCast, JsValue};
use worker::{
    ResponseBuilder,
    js_sys::{Uint8Array, decode_uri_component},
    web_sys,
};

use super::{
    environment::Env,
    forwarding::{IDEMPOTENCY_KEY, THREAD_HEADER, new_run, unreachable},
    http::{Request, no_content, reply, reply_json, with_headers},
    js::{self, Fetcher, Message, ResponseCopy},
    query::LAST_EVENT_ID,
    random,
    route::{FileRoute, Route, RunRoute},
    time::within,
    transfer,
};
use crate::{
    engine::{
        access::{Audience, admit, object_name},
        config::{Auth, Config},
        fault::{Fault, Result},
        text::hex,
        thread::check_name,
    },
    protocol::{ErrorCode, RunId},
};

const LIST_LIMIT: Duration = Duration::from_secs(10);
const OPENAPI: &str = include_str!("../../docs/openapi.json");
const HOME: &str =
    "Runwarden. This deployment has no dashboard; /openapi.json describes the API.\n";

/// Answers any request to the Worker.
pub async fn serve(request: web_sys::Request, env: worker::Env) -> web_sys::Response {
    let (request, env) = (Request::new(&request), Env::new(env));
    let origin = request
        .header("origin")
        .filter(|origin| Config::read(&env).allows_origin(origin));
    let response = match route(&request, &env).await {
        Ok(Handled::Forwarded(response)) => response,
        Ok(Handled::Here(response)) => message(request.reply(Ok(response)).await),
        Err(fault) => message(request.reply(Err(fault)).await),
    };
    let with_cors = origin.and_then(|origin| with_cors(&request, &response, &origin).ok());
    with_cors.unwrap_or(response).unchecked_into()
}

enum Handled {
    Here(worker::Response),
    Forwarded(Message),
}

async fn route(request: &Request, env: &Env) -> Result<Handled> {
    if request.method == "OPTIONS" && request.header("access-control-request-method").is_some() {
        return Ok(Handled::Here(no_content(204)));
    }
    let admit_without_run =
        |audience| admit(audience, &request.credentials(), &Auth::read(env), None);
    Ok(Handled::Here(match request.route()? {
        Route::Home => with_headers(
            ResponseBuilder::new().fixed(HOME.into()),
            [("content-type", "text/plain")],
        ),
        Route::Health => reply_json(200, r#"{"ok":true}"#.to_owned()),
        Route::OpenApi => reply_json(200, OPENAPI.to_owned()),
        Route::Config => {
            admit_without_run(Audience::App)?;
            request.query().allow(&[])?;
            reply(200, &Config::read(env).settings())
        }
        Route::List => {
            admit_without_run(Audience::App)?;
            let query = request.query();
            query.filter()?;
            let thread = query.text("threadId").map(object_name);
            let stub = || {
                thread
                    .as_ref()
                    .map_or_else(|| env.index(), |name| env.thread(name))
            };
            let late = || ErrorCode::Unavailable.because("the list did not come in time");
            return within(LIST_LIMIT, forward(request, &stub))
                .await
                .ok_or_else(late)?
                .map(Handled::Forwarded);
        }
        Route::ThreadMessages(id) => {
            admit_without_run(Audience::App)?;
            return thread_messages(request, env, id).await;
        }
        Route::Create | Route::AgUi => {
            admit_without_run(Audience::App)?;
            return create(request, env).await;
        }
        Route::Run(id, route) => {
            let id = RunId::parse(id);
            // Waking an object creates its database, so all that can be refused here is.
            if id.is_none() || !request.credentials().may_hold_run_token(route.audience()) {
                admit_without_run(route.audience())?;
            }
            let id = id.ok_or_else(Fault::no_run)?;
            return serve_run(request, env, &id, route)
                .await
                .map(Handled::Forwarded);
        }
    }))
}

async fn serve_run(
    request: &Request,
    env: &Env,
    id: &RunId,
    route: RunRoute<'_>,
) -> Result<Message> {
    if let RunRoute::Files(FileRoute::Part(_, number)) = route {
        return transfer::put_part(request, env, id, number).await;
    }
    let reply = forward(request, &|| env.thread(id.object_name())).await?;
    match route {
        RunRoute::Files(FileRoute::Artifact(_) | FileRoute::Checkpoint(_)) => {
            transfer::fill(reply, env).await
        }
        _ => Ok(reply),
    }
}

async fn thread_messages(request: &Request, env: &Env, encoded_id: &str) -> Result<Handled> {
    let id = decode_uri_component(encoded_id)
        .map(String::from)
        .map_err(|_| Fault::invalid("threadId: it is not percent-encoded UTF-8"))?;
    check_name("threadId", &id)?;
    request.query().allow(&["cursor"])?;
    let reply = forward(request, &|| env.thread(&object_name(&id))).await?;
    // An unknown thread is an empty page, so this is an object that does not know the route.
    if reply.unchecked_ref::<web_sys::Response>().status() == 404 {
        return Err(ErrorCode::Unavailable.because("the thread is still on an earlier release"));
    }
    Ok(Handled::Forwarded(reply))
}

/// The body names the thread, so it is read and checked here. A bad one wakes no object.
async fn create(request: &Request, env: &Env) -> Result<Handled> {
    if request.query().text("threadId").is_some() {
        return Err(Fault::invalid(
            "threadId: it belongs in the body, not in the query",
        ));
    }
    request.query().allow(&[])?;
    let body = request.body().await?;
    let thread_id = new_run(request, &body)?.thread_id;
    let new_thread = format!("thread_{}", hex(&random::<16>()?));
    let key = request.header(IDEMPOTENCY_KEY).unwrap_or_default();
    let last_event_id = request.header(LAST_EVENT_ID).unwrap_or_default();
    let headers = js::object(&[
        (THREAD_HEADER, &new_thread.as_str().into()),
        (IDEMPOTENCY_KEY, &key.into()),
        (LAST_EVENT_ID, &last_event_id.into()),
    ]);
    let init = js::object(&[
        ("method", &"POST".into()),
        ("headers", &headers),
        ("body", &Uint8Array::from(&*body)),
    ]);
    drop(body);
    let stub = env.thread(&object_name(&thread_id.unwrap_or(new_thread)))?;
    let response = js::settle(stub.fetch(&request.url.as_str().into(), &init)).await;
    response
        .map(|response| Handled::Forwarded(response.unchecked_into()))
        .map_err(unreachable)
}

async fn forward(request: &Request, stub: &dyn Fn() -> Result<Fetcher>) -> Result<Message> {
    let send = async || {
        Ok::<_, Fault>(js::settle(stub()?.fetch(&request.message, &JsValue::UNDEFINED)).await)
    };
    let mut response = send().await?;
    // Only a read is safe to repeat, and only on a new stub.
    if let Err(error) = &response
        && request.method == "GET"
        && js::property(error, "retryable").is_truthy()
        && !js::property(error, "overloaded").is_truthy()
    {
        response = send().await?;
    }
    response.map(JsCast::unchecked_into).map_err(unreachable)
}

fn message(response: worker::Response) -> Message {
    web_sys::Response::from(response).unchecked_into()
}

fn with_cors(request: &Request, response: &Message, origin: &str) -> Result<Message, JsValue> {
    // A forwarded reply's headers cannot be changed, and a copy's can.
    let response: Message = ResponseCopy::new(response.body(), response)?.unchecked_into();
    let headers = response.headers();
    headers.append("access-control-allow-origin", origin)?;
    headers.append("vary", "Origin")?;
    headers.append(
        "access-control-expose-headers",
        "Runwarden-Run-Id, Retry-After, Content-Disposition, Content-Range, Accept-Ranges, ETag, \
         Runwarden-Time",
    )?;
    if request.method == "OPTIONS" {
        let wanted = request.header("access-control-request-headers");
        headers.append("access-control-allow-methods", "GET, POST, PATCH, DELETE")?;
        headers.append(
            "access-control-allow-headers",
            wanted.as_deref().unwrap_or("authorization, content-type"),
        )?;
        headers.append("access-control-max-age", "600")?;
    }
    Ok(response)
}
