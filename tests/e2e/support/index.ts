export { Api, check, type Json, type Reply, type RequestOptions, Run } from "./api.ts";
export { BUILD, type Code, modulesOf, ROOT } from "./modules.ts";
export { freePort } from "./ports.ts";
export { type Received, Receiver } from "./receiver.ts";
export { sleep, until } from "./wait.ts";
export { API_KEY, Worker, type WorkerOptions } from "./worker.ts";
