/// Makes the crate that calls it a Runwarden Worker.
///
/// It exports the `fetch` handler and the Durable Object classes `RunCoordinator` and `RunIndex`.
/// The crate must be a `cdylib` that also depends on `worker`.
///
/// Both arguments are optional. Each is a function from the Worker's `&Env` to a
/// [`Watchdog`](crate::Watchdog) or to [`HostTools`](crate::HostTools), and is called whenever an
/// object wakes.
///
/// ```no_run
/// runwarden::export! {
///     watchdog: |_env| runwarden::DefaultWatchdog,
///     tools: |_env| runwarden::NoHostTools,
/// }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export {
    () => {
        $crate::export! { watchdog: |_| $crate::DefaultWatchdog }
    };
    (watchdog: $watchdog:expr $(,)?) => {
        $crate::export! { watchdog: $watchdog, tools: |_| $crate::NoHostTools }
    };
    (tools: $tools:expr $(,)?) => {
        $crate::export! { watchdog: |_| $crate::DefaultWatchdog, tools: $tools }
    };
    (tools: $tools:expr, watchdog: $watchdog:expr $(,)?) => {
        $crate::export! { watchdog: $watchdog, tools: $tools }
    };
    (watchdog: $watchdog:expr, tools: $tools:expr $(,)?) => {
        fn __runwarden_coordinator(
            state: ::worker::State,
            env: ::worker::Env,
        ) -> $crate::__export::Coordinator {
            $crate::__export::Coordinator::new(state, env, $watchdog, $tools)
        }

        // A module of its own, so that the caller's names cannot clash with these.
        mod __runwarden {
            use ::worker::{
                Context, DurableObject, Env, Request, Response, Result, State, WebSocket,
                WebSocketIncomingMessage, durable_object, event, wasm_bindgen, web_sys,
            };

            #[event(fetch)]
            async fn fetch(
                request: web_sys::Request,
                env: Env,
                _: Context,
            ) -> Result<web_sys::Response> {
                Ok($crate::__export::serve(request, env).await)
            }

            #[durable_object]
            pub struct RunCoordinator {
                inner: $crate::__export::Coordinator,
            }

            impl DurableObject for RunCoordinator {
                fn new(state: State, env: Env) -> Self {
                    Self {
                        inner: super::__runwarden_coordinator(state, env),
                    }
                }

                async fn fetch(&self, request: Request) -> Result<Response> {
                    Ok(self.inner.fetch(request).await)
                }

                async fn alarm(&self) -> Result<Response> {
                    self.inner.alarm().await
                }

                async fn websocket_message(
                    &self,
                    socket: WebSocket,
                    message: WebSocketIncomingMessage,
                ) -> Result<()> {
                    self.inner.socket_message(socket, message).await;
                    Ok(())
                }

                async fn websocket_close(
                    &self,
                    socket: WebSocket,
                    _: usize,
                    _: String,
                    _: bool,
                ) -> Result<()> {
                    self.inner.socket_closed(socket).await;
                    Ok(())
                }

                async fn websocket_error(
                    &self,
                    socket: WebSocket,
                    _: ::worker::Error,
                ) -> Result<()> {
                    self.inner.socket_closed(socket).await;
                    Ok(())
                }
            }

            #[durable_object]
            pub struct RunIndex {
                inner: $crate::__export::Index,
            }

            impl DurableObject for RunIndex {
                fn new(state: State, _: Env) -> Self {
                    Self {
                        inner: $crate::__export::Index::new(state),
                    }
                }

                async fn fetch(&self, request: Request) -> Result<Response> {
                    Ok(self.inner.fetch(request).await)
                }
            }
        }
    };
}
